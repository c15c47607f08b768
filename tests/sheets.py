"""A manifest open in a spreadsheet: read at one moment, changed, and saved at another in some dialect."""

import csv
import io


class Spreadsheet:
    def __init__(self, run):
        self.path = run.manifest_path
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            self.rows = list(csv.DictReader(file))

    def row(self, id_):
        return next(row for row in self.rows if row["id"] in (id_, f"'{id_}"))

    def line(self, id_):
        return self.rows.index(self.row(id_)) + 2

    def type(self, id_, **cells):
        self.row(id_).update(cells)
        return self

    def delete_column(self, name):
        for row in self.rows:
            del row[name]
        return self

    def save(self, separator=",", encoding="utf-8", newline="\n", above="", quoting=csv.QUOTE_MINIMAL, blanks=False):
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        text = above
        for cells in [names, *([row.get(name, "") for name in names] for row in self.rows)]:
            line = io.StringIO()
            csv.writer(line, delimiter=separator, quoting=quoting).writerow(cells)
            text += line.getvalue().removesuffix("\r\n") + newline
            text += separator * (len(names) - 1) + newline if blanks else ""
        self.path.write_bytes(text.encode(encoding))
        return self
