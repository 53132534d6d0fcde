"""As much of BigQuery's REST API as a load uses, on loopback, with DuckDB doing the work."""

import io
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote, urlsplit

import duckdb
import pyarrow.parquet as pq
import sqlglot
from google.cloud.bigquery import SchemaField
from google.cloud.bigquery._pandas_helpers import bq_to_arrow_schema

TYPES = {
    "VARCHAR": "STRING",
    "BIGINT": "INT64",
    "HUGEINT": "INT64",
    "INTEGER": "INT64",
    "DOUBLE": "FLOAT64",
}


class Mock:
    def __init__(self):
        self.db = duckdb.connect()
        self.descriptions, self.schemas, self.upload = {}, {}, {}
        self.db.execute(
            "ATTACH ':memory:' AS project; CREATE SCHEMA project.data; USE project.data"
        )

    def sql(self, query, parameters=None):
        for statement in filter(None, sqlglot.parse(query, "bigquery")):
            if found := re.match(
                r"CREATE (?:OR REPLACE )?TABLE \S+\.`(.+?)` OPTIONS \(description = '(.*?)'\)",
                query,
            ):
                self.descriptions[found[1]] = found[2]
                statement.set("properties", None)
            result = self.db.execute(statement.sql("duckdb"), parameters)
        return result

    def fields(self, description):
        return [
            {
                "name": name,
                "type": TYPES.get(str(type_).removesuffix("[]"), "STRING"),
                "mode": "REPEATED" if "[]" in str(type_) else "NULLABLE",
            }
            for name, type_, *_ in description
        ]

    def answer(self, method, path, body):
        name = path.partition("/tables/")[2]
        if name and method == "GET":
            schema = self.fields(self.db.execute(f'FROM "{name}" LIMIT 0').description)
            # As in a dataset that is set to ignore case.
            name, kind = self.db.execute(
                "SELECT table_name, table_type FROM information_schema.tables "
                "WHERE lower(table_name) = lower(?)",
                [name],
            ).fetchone()
            return {
                "tableReference": {"projectId": "project", "datasetId": "data", "tableId": name},
                "type": kind.removeprefix("BASE "),
                "description": self.descriptions.get(name),
                "schema": {"fields": schema},
            }
        if name and method == "DELETE":
            self.db.execute(f'DROP TABLE "{name}"')
            return {}
        if path.endswith("/tables"):
            table = json.loads(body)
            assert table["expirationTime"]
            self.schemas[table["tableReference"]["tableId"]] = table["schema"]["fields"]
            columns = (
                f"{f['name']} {f['type'].replace('FLOAT64', 'DOUBLE')}"
                + "[]" * (f["mode"] == "REPEATED")
                for f in table["schema"]["fields"]
            )
            self.db.execute(
                f"CREATE TABLE {table['tableReference']['tableId']} ({', '.join(columns)})"
            )
            return table
        if path.startswith("/upload/"):
            self.upload = json.loads(body) | {"status": {"state": "DONE"}}
            return {}
        if path == "/uploading":
            load, rows = self.upload["configuration"]["load"], pq.read_table(io.BytesIO(body))
            # Without both of these, BigQuery reads a list as nested records.
            assert load["parquetOptions"]["enableListInference"]
            paths = [column.path for column in pq.ParquetFile(io.BytesIO(body)).schema]
            assert ("vector.list.element" in paths) == ("vector" in rows.column_names)
            # Each column must have the mode that the official client would write for the table.
            fields = self.schemas[load["destinationTable"]["tableId"]]
            wanted = bq_to_arrow_schema([SchemaField.from_api_repr(field) for field in fields])
            assert [field.nullable for field in rows.schema] == [f.nullable for f in wanted]
            self.db.from_arrow(rows).insert_into(load["destinationTable"]["tableId"])
            return self.upload
        assert path.endswith("/queries")
        return self.query(json.loads(body))

    def query(self, request):
        def value(given):
            return (
                [each["value"] for each in given["arrayValues"]]
                if "arrayValues" in given
                else given["value"]
            )

        def cell(found):
            if found is None:
                return {"v": None}
            return {"v": [cell(each) for each in found] if isinstance(found, list) else str(found)}

        parameters = {
            each["name"]: value(each["parameterValue"])
            for each in request.get("queryParameters", [])
        }
        result = self.sql(request["query"], parameters)
        fields, rows = (
            self.fields(result.description),
            [{"f": list(map(cell, row))} for row in result.fetchall()],
        )
        return {
            "jobComplete": True,
            "schema": {"fields": fields},
            "rows": rows,
            "totalRows": str(len(rows)),
        }


@contextmanager
def bigquery_server():
    mock = Mock()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), 200
            try:
                answer = mock.answer(self.command, unquote(urlsplit(self.path).path), body)
            except Exception as error:
                status = 404 if isinstance(error, duckdb.CatalogException) else 400
                answer = {"error": {"code": status, "message": repr(error)}}
            self.send_response(status)
            self.send_header("Location", f"{address}/uploading")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST = do_PUT = do_DELETE = respond

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield address, mock
        finally:
            server.shutdown()
