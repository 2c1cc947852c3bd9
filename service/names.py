"""The ids that callers choose for sites, channels, tags and events."""

from typing import Annotated

from pydantic import Field

Label = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
