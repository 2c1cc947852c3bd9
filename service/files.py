"""The files in a data folder."""

DATABASE_FILE = "loadlens.db"
SECRET_FILE = "secret.key"
