"""One repo on the Hub: whether it may be written, and replacing its files in a single commit."""

import hashlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled, RepositoryNotFoundError
from huggingface_hub.utils import disable_progress_bars, httpx, validate_repo_id

from labelclean.errors import LabelcleanError, some
from labelclean.progress import console

RECEIPT = "labelclean.json"  # the hashes of the files that the last push wrote
HUBS_OWN = ".gitattributes"
LARGEST_IN_GIT = 50_000_000  # the Hub keeps larger files outside git, and names them by SHA-256
TIMEOUT = 30

Files = dict[str, Path | bytes]


@dataclass
class Upload:
    url: str
    public: bool
    files: dict[str, int]  # sizes in bytes
    deleted: list[str]
    commit: str | None = None  # None after a dry run, or where the repo held all of this already


class Repo:
    def __init__(self, name: str, kind: str, *, public: bool, overwrite: bool, token: str | None) -> None:
        try:
            validate_repo_id(name if name.count("/") == 1 else "")
        except HFValidationError:
            raise LabelcleanError(
                f"{name!r} is not a repo id. Write owner/name, with only letters, digits, '-', '_' and '.'."
            ) from None
        self.name, self.kind, self.public, self.overwrite = name, kind, public, overwrite
        self._api = HfApi(token=token or get_token())
        self._head: str | None = None
        self._exists = False
        self._ours: set[str] = set()
        self._foreign: set[str] = set()

    def check(self) -> None:
        """Look at the repo as it is now, and refuse unless the user has allowed what a push would do to it."""
        if not self._api.token:
            raise LabelcleanError(
                "Pushing needs a Hugging Face token with write access. Run `hf auth login`, or set HF_TOKEN."
            )
        with self._explained():
            try:
                info = self._api.repo_info(self.name, repo_type=self.kind, timeout=TIMEOUT)
            except RepositoryNotFoundError:
                self._exists, self._head, self._ours, self._foreign = False, None, set(), set()
                return
            self._exists, self._head = True, info.sha
            self._sort_files()
        if not info.private and not self.public:
            raise LabelcleanError(
                f"The {self.kind} {self.name} exists and is public. Add --public to publish there, or use a new name."
            )
        if info.private and self.public:
            raise LabelcleanError(
                f"The {self.kind} {self.name} exists and is private, and making it public would publish its whole "
                "history. Do that in its settings on the Hub, choose a new name, or leave out --public."
            )
        if self._foreign and not self.overwrite:
            raise LabelcleanError(
                f"The {self.kind} {self.name} holds files that labelclean did not put there, or that have been edited "
                f"since: {some(sorted(self._foreign))}. Choose a new name, or add --overwrite to push there anyway."
            )

    def preview(self, files: Files, claimed: Sequence[str]) -> Upload:
        """What `commit` would do, going by the last `check`."""
        in_the_way = {path for path in self._foreign if path.startswith(tuple(claimed))}
        sizes = {path: len(data) if isinstance(data, bytes) else data.stat().st_size for path, data in files.items()}
        url = f"{self._api.endpoint}/{'datasets/' if self.kind == 'dataset' else ''}{self.name}"
        return Upload(url, self.public, sizes, sorted((self._ours | in_the_way) - {*files, RECEIPT}))

    def commit(self, files: Files, claimed: Sequence[str]) -> Upload:
        """Write `files`, and delete those of an earlier push and any whose path starts with a `claimed` prefix."""
        receipt = {"files": {path: _hashes(data) for path, data in files.items()}}
        everything = files | {RECEIPT: json.dumps(receipt, indent=1).encode()}
        self.check()  # again, since writing the shards can take hours
        upload = self.preview(files, claimed)
        operations: list[CommitOperation] = [
            *(CommitOperationAdd(path, data) for path, data in everything.items()),
            *(CommitOperationDelete(path, is_folder=False) for path in upload.deleted),
        ]
        with (
            self._explained(),
            self._created_if_missing(),
            nullcontext() if console.is_terminal else disable_progress_bars(),
        ):
            made = self._api.create_commit(
                self.name,
                operations,
                repo_type=self.kind,
                commit_message=f"Upload a {self.kind} made with labelclean",
                parent_commit=self._head,
            )
        upload.commit = None if made.oid == self._head else made.oid
        return upload

    def _list(self, revision: str | None) -> list[RepoFile]:
        tree = self._api.list_repo_tree(self.name, repo_type=self.kind, revision=revision, recursive=True)
        return [entry for entry in tree if isinstance(entry, RepoFile) and entry.path != HUBS_OWN]

    def _sort_files(self) -> None:
        hashes = {file.path: file.lfs.sha256 if file.lfs else file.blob_id for file in self._list(self._head)}
        self._ours = set()
        if RECEIPT in hashes:
            with tempfile.TemporaryDirectory() as cache:
                path = self._api.hf_hub_download(
                    self.name, RECEIPT, repo_type=self.kind, revision=self._head, cache_dir=cache
                )
                with suppress(ValueError, LookupError, TypeError, AttributeError):  # then it is not ours either
                    listed = json.loads(Path(path).read_bytes())["files"]
                    self._ours = {RECEIPT, *(path for path, now in hashes.items() if now in listed.get(path, ()))}
        self._foreign = hashes.keys() - self._ours

    @contextmanager
    def _created_if_missing(self) -> Iterator[None]:
        if self._exists:
            yield
            return
        self._api.create_repo(self.name, repo_type=self.kind, private=not self.public)  # the Hub's default is public
        try:
            yield
        except Exception:
            with suppress(httpx.HTTPError, OSError):
                if not self._list(None):  # the commit may have landed although its answer was lost
                    self._api.delete_repo(self.name, repo_type=self.kind)
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, OSError, RuntimeError, ValueError) as error:  # uploads wrap theirs in RuntimeError
            raise LabelcleanError(self._explain(error)) from error

    def _explain(self, error: BaseException) -> str:
        while not isinstance(error, httpx.HTTPError | OfflineModeIsEnabled) and error.__cause__:
            error = error.__cause__
        whole = "A push lands whole or not at all, so it is safe to run the same command again."
        if isinstance(error, OfflineModeIsEnabled):
            return "HF_HUB_OFFLINE is set, so the Hub cannot be reached. Unset it and try again."
        if isinstance(error, httpx.TransportError | ConnectionError):
            return f"The connection to the Hub failed ({type(error).__name__}). Check the network. {whole}"
        if not isinstance(error, HfHubHTTPError):
            return f"The push to {self.name} failed: {' '.join(str(error).split())[:300]} {whole}"
        status, headers = error.response.status_code, error.response.headers
        said = f"{status}: {error.server_message[:300]}" if error.server_message else status
        if status == 401:
            return "The Hub does not accept your token. Run `hf auth login`, or correct HF_TOKEN if that is set."
        if status in (402, 403, 404):
            return (
                f"The Hub refused to write to {self.name} ({said}). Check the owner's name, that your token may "
                "write there, and that the account has storage left."
            )
        if status == 429:
            wait = f"{headers['Retry-After']} seconds" if headers.get("Retry-After", "").isdigit() else "a few minutes"
            return f"The Hub's rate limit is reached. Wait {wait}. {whole}"
        if status in (409, 412):
            return f"Someone else created or changed {self.name} during the push. Look at it, then try again."
        return f"The Hub could not take the push to {self.name} ({said}). {whole}"


def licence_of(dataset_id: str, token: str | None) -> str | list[str] | None:
    """What a dataset's card on the Hub gives as its licence, if that can be learnt."""
    with suppress(httpx.HTTPError, OSError, ValueError):
        card = HfApi(token=token).dataset_info(dataset_id, timeout=TIMEOUT).card_data
        return card.get("license") if card else None
    return None


def _hashes(data: Path | bytes) -> list[str]:
    """The names that the Hub may give this content: its SHA-256 and, if git may hold it, git's id."""
    if isinstance(data, Path):
        if data.stat().st_size > LARGEST_IN_GIT:
            with data.open("rb") as file:
                return [hashlib.file_digest(file, "sha256").hexdigest()]
        data = data.read_bytes()
    in_git = hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False)
    return [hashlib.sha256(data).hexdigest(), in_git.hexdigest()]
