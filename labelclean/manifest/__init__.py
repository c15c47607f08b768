"""manifest.csv, and what people have decided in it and in the review page.

Three files hold the state: the machine's verdicts, a journal of people's verdicts, and the manifest, which shows
both and takes new edits. Each manifest row carries a stamp of what was written in it, so an edit is whatever
differs from the row's own stamp, however old the copy that a spreadsheet saves.
"""

from labelclean.manifest.audit import Audit, Edit, load_audit
from labelclean.manifest.columns import COLUMNS, DECISIONS, REASONS
from labelclean.manifest.writing import suspicion_order

__all__ = ["COLUMNS", "DECISIONS", "REASONS", "Audit", "Edit", "load_audit", "suspicion_order"]
