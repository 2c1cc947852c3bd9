"""The same simulated readings in every other format, over HTTP into PostgreSQL, against raw COPY."""

import gzip
import io

import polars as pl
import xlsxwriter

from benchmarks.harness import compare, scaled, timed
from benchmarks.ingest import as_csv, fresh_service, raw_copy, simulated
from tests.servers import Postgres

STAMP = pl.col("timestamp")


def days(table):
    return table.group_by("site", date=STAMP.dt.date(), maintain_order=True).agg("value")


def spreadsheet_csv(table):
    columns = table.select(
        Meter="site", Date=STAMP.dt.strftime("%d/%m/%Y"), Time=STAMP.dt.strftime("%R"), kWh="value"
    )
    return columns.write_csv(separator=";", decimal_comma=True).encode()


def day_per_row(table):
    times = [f"{slot // 2:02}:{slot % 2 * 30:02}" for slot in range(48)]
    return as_csv(days(table).with_columns(pl.col("value").list.to_struct(fields=times)).unnest("value"))


def workbook(table):
    with xlsxwriter.Workbook(body := io.BytesIO()) as book:
        table.with_columns(STAMP.dt.replace_time_zone(None)).write_excel(book)
    return body.getvalue()


def nem12(table):
    records = ["100,NEM12,202401010000,A,B"]
    for (site,), own in days(table).group_by("site", maintain_order=True):
        records.append(f"200,{site},E1,1,E1,N1,M1,KWH,30,")
        records += [f"300,{date:%Y%m%d},{','.join(map(str, values))},A,,,," for _, date, values in own.rows()]
    return "\n".join(records).encode()


def green_button(table):
    reading = pl.format(
        "<IntervalReading><timePeriod><duration>1800</duration><start>{}</start></timePeriod>"
        "<value>{}</value></IntervalReading>",
        STAMP.dt.epoch("s"),
        (pl.col("value") * 1000).round().cast(pl.Int64),
    )
    entries = [
        f'<entry><link rel="self" href="/UsagePoint/{site}/MeterReading/1/IntervalBlock/1"/>'
        f"<content><IntervalBlock>{readings}</IntervalBlock></content></entry>"
        for site, readings in table.group_by("site").agg(readings=reading.str.join()).rows()
    ]
    kind = "<entry><content><ReadingType><uom>72</uom></ReadingType></content></entry>"
    return f"<feed>{kind}{''.join(entries)}</feed>".encode()


FORMATS = {
    "CSV in gzip": lambda table: gzip.compress(as_csv(table), 6),
    "CSV sorted by time": lambda table: as_csv(table.sort("timestamp")),
    "CSV with local dates and decimal commas": spreadsheet_csv,
    "CSV with a day per row": day_per_row,
    "CSV with a column per site": lambda table: as_csv(
        table.pivot("site", index="timestamp", values="value")
    ),
    "JSON rows": lambda table: f'{{"rows": {table.write_json()}}}'.encode(),
    "JSON Lines": lambda table: table.write_ndjson().encode(),
    "xlsx": workbook,
    "NEM12": nem12,
    "Green Button": green_button,
}
OPTIONS = {"unit": "kWh", "timezone": "Europe/Madrid", "stamp_timezone": "UTC"}


def main():
    table = simulated(scaled(50, least=2), scaled(365, least=14))  # a sheet holds a million rows
    with Postgres() as postgres, fresh_service(postgres) as (first, _):
        copy_seconds = raw_copy(postgres, table)
        for name, encode in FORMATS.items():
            body = encode(table)
            with first.service.client() as api:  # a new tenant, so every reading is new
                seconds, reply = timed(lambda: api.call("POST", "/readings", content=body, params=OPTIONS))  # noqa: B023
            assert reply["inserted"] == len(table)
            compare(f"{len(table):,} readings as {name}", seconds, "raw COPY", copy_seconds)
