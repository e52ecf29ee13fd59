"""Pinned public files: download, checksum, cache and mirror."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

import platformdirs

from xdeval.errors import DownloadError
from xdeval.files import PathLike, atomic_write

PUBLIC_ADDRESS = "https://raw.githubusercontent.com"
CONNECT_SECONDS = 3
STALL_SECONDS = 6


@dataclass(frozen=True)
class Asset:
    """A file of a public GitHub repository at a fixed commit."""

    repository: str
    commit: str
    path: str
    sha256: str
    members: tuple[str, ...] = ()
    """If the path is a folder, its files. The checksum is then of their joined content."""
    url: str = ""
    """The address of a file that is published beside the repository, as a release is."""
    git_blob: str = ""
    """Git's id of the file, which pins it where no SHA-256 is known."""

    @property
    def address(self) -> str:
        return self.url or f"{PUBLIC_ADDRESS}/{quote(self.location)}"

    @property
    def checksum(self) -> str:
        return f"git-blob:{self.git_blob}" if self.git_blob else f"sha256:{self.sha256}"

    @property
    def location(self) -> str:
        """The path below a mirror, the cache or the public address."""
        return f"{self.repository}/{self.commit}/{self.path}"

    @property
    def files(self) -> list[str]:
        return [f"{self.location}/{name}" for name in sorted(self.members)] or [self.location]


def cache_folder() -> Path:
    chosen = os.environ.get("XDEVAL_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("xdeval")


def find_on_disk(asset: Asset) -> Path | None:
    """The asset's intact copy in a mirror folder or the cache, if there is one."""
    for folder in (_mirror_folder(), cache_folder()):
        if folder and _is_intact(asset, folder):
            return folder / asset.location
    return None


def fetch(asset: Asset) -> Path:
    """A checked copy of the asset. A missing or damaged cache entry is downloaded."""
    if found := find_on_disk(asset):
        return found
    if folder := _mirror_folder():
        path = folder / asset.location
        state = "does not match its pinned SHA-256" if path.exists() else "is not in XDEVAL_MIRROR"
        raise DownloadError(
            f"{path} {state}. Its public address is {asset.address}\n"
            "Refill the mirror with `xdeval data fetch --all --to DIR` on a machine with a "
            "network, or unset XDEVAL_MIRROR. For labels, `annotations=FILE` needs no download."
        )
    if asset.members:
        _download_folder(asset)
    else:
        _download_file(asset)
    return cache_folder() / asset.location


def copy_to_mirror(asset: Asset, folder: PathLike) -> None:
    if not _is_intact(asset, Path(folder)):
        source = fetch(asset)
        for location in asset.files:
            with atomic_write(Path(folder, location)) as file:
                file.write((source / Path(location).relative_to(asset.location)).read_bytes())


def checksum_of(files: Iterable[Path], *, like: str = "sha256:") -> str:
    """ALGORITHM:DIGEST of the files' joined content, by the algorithm of another checksum."""
    by_git = like.startswith("git-blob:")
    digest = hashlib.sha1() if by_git else hashlib.sha256()
    for path in files:
        if by_git:
            digest.update(b"blob %d\0" % path.stat().st_size)
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return f"{'git-blob' if by_git else 'sha256'}:{digest.hexdigest()}"


def _download_file(asset: Asset) -> None:
    if asset.git_blob:  # Pooch cannot check this id, so it would keep a damaged copy.
        (cache_folder() / asset.location).unlink(missing_ok=True)
    _download(asset.location, sha256=asset.sha256 or None, url=asset.url)
    if asset.git_blob and not _is_intact(asset, cache_folder()):
        raise DownloadError(f"{asset.location} does not match its pinned checksum; try again")


def _download_folder(asset: Asset) -> None:
    from concurrent.futures import ThreadPoolExecutor

    files = [cache_folder() / location for location in asset.files]
    if all(file.exists() for file in files):  # Complete but damaged; otherwise, resume.
        for file in files:
            file.unlink(missing_ok=True)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(_download, sha256=None), asset.files))
    if not _is_intact(asset, cache_folder()):
        raise DownloadError(
            f"the files of {asset.location} do not match their pinned SHA-256; try again, or "
            "set XDEVAL_MIRROR to an intact copy"
        )


def _download(location: str, *, sha256: str | None, url: str = "") -> None:
    """Download into the cache. Pooch checks a private copy and then moves it into place."""
    import pooch

    base = os.environ.get("XDEVAL_MIRROR") or PUBLIC_ADDRESS
    address = url if url and base == PUBLIC_ADDRESS else f"{base.rstrip('/')}/{quote(location)}"
    target = cache_folder() / location
    pooch.get_logger().setLevel("WARNING")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DownloadError(
            f"cannot write the cache {cache_folder()} ({error.strerror}); "
            "set XDEVAL_CACHE to a folder that you can write"
        ) from None
    try:
        pooch.retrieve(
            address,
            known_hash=sha256,
            fname=target.name,
            path=target.parent,
            downloader=pooch.HTTPDownloader(timeout=(CONNECT_SECONDS, STALL_SECONDS)),
        )
    except (OSError, ValueError) as error:
        raise DownloadError(
            f"cannot download {target.name} from {_without_password(address)} "
            f"({_reason(error)}).\n"
            "Without a network, either set XDEVAL_MIRROR to a folder written elsewhere by "
            "`xdeval data fetch --to DIR`, or give your own labels with `annotations=FILE`."
        ) from None


def _mirror_folder() -> Path | None:
    mirror = os.environ.get("XDEVAL_MIRROR", "")
    if not mirror or urlsplit(mirror).scheme in ("http", "https"):
        return None
    return Path(mirror.removeprefix("file://")).expanduser()


def _is_intact(asset: Asset, folder: Path) -> bool:
    try:
        files = [folder / location for location in asset.files]
        return checksum_of(files, like=asset.checksum) == asset.checksum
    except OSError:
        return False


def _reason(error: Exception) -> str:
    # The libraries' own messages are long and can repeat a password from the address.
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    return type(error).__name__ if isinstance(error, OSError) else "its SHA-256 does not match"


def _without_password(address: str) -> str:
    parts = urlsplit(address)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
