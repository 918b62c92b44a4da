"""What a server's error means: this request fails, every request will, or the same one may work later."""

import re
from dataclasses import dataclass

from reground_core.errors import InputError, ModelError, RegroundError, UnavailableError

# Servers give these under any status, even those that mean "try again".
_LASTING = re.compile(
    r"insufficient_quota|billing_(hard_limit|not_active)|credit balance|api.?key (is )?not valid"
    r"|(image|vision|multimodal)\w*( input| content)?s? (is|are) (not|only) (supported|enabled)|mmproj"
    r"|(not|n't) support (image|vision|multimodal)|not a (multimodal|vision)|at most 0 image"
    r"|model_not_found|(invalid|unknown|no such) model|model\b.{0,80}(not found|does not exist)",
    re.IGNORECASE,
)
_ABOUT_THE_PICTURE = re.compile(
    r"content.?(policy|filter|management)|safety system|moderation|flagged|aspect ratio"
    r"|(failed|unable) to (load|decode|process) (the |input )?image|cannot identify image",
    re.IGNORECASE,
)
_UNSUPPORTED = re.compile(
    r"unsupported|not support|unexpected|unknown|unrecogni[sz]ed|not (permitted|allowed)|only .*(supported|allowed)",
    re.IGNORECASE,
)
_OUT_OF_RANGE = re.compile(
    r"(must|should|cannot) be|less than|greater than|at most|between|range|maximum|exceed", re.IGNORECASE
)
_TOO_FEW_TOKENS = re.compile(r"tokens\b.*(was reached|below (the )?minimum|must be at least)", re.IGNORECASE)


@dataclass(frozen=True)
class Complaint:
    """An error as the server gave it."""

    status: int
    reason: str
    field: str | None = None
    """The part of the request that it blames, if it says."""
    code: str = ""

    @property
    def lasts(self) -> bool:
        """No other request will fare better until someone changes the server, the account or the settings."""
        return bool(_LASTING.search(f"{self.code} {self.reason}"))

    @property
    def is_about_the_picture(self) -> bool:
        return bool(_ABOUT_THE_PICTURE.search(f"{self.code} {self.reason}"))

    @property
    def wants_more_tokens(self) -> bool:
        return self.status == 400 and bool(_TOO_FEW_TOKENS.search(self.reason))

    def blames(self, fields: list[str]) -> set[str]:
        """Those of `fields` that the server says it does not support, or not with that value."""
        if self.status not in (400, 403, 422):
            return set()
        if not _UNSUPPORTED.search(self.reason):
            # A request cannot do without its token limit, so a wrong value there stays an error.
            fields = [name for name in fields if name != "max_tokens" and _OUT_OF_RANGE.search(self.reason)]
        if self.field in fields:
            return {self.field}
        return {name for name in fields if re.search(rf"(?<![\w\\]){name}\b", self.reason)}


class RefusedError(RegroundError):
    """The server will not answer this request as it stands."""

    def __init__(self, message: str, complaint: Complaint) -> None:
        super().__init__(message)
        self.complaint = complaint


class DeclinedError(RefusedError, InputError):
    """Another picture or question may be answered, so this one fails alone."""


class UnusableServerError(RefusedError, ModelError):
    """Every request will end in the same way."""


def failure(message: str, complaint: Complaint) -> RegroundError:
    status = complaint.status
    if complaint.lasts:
        return UnusableServerError(message, complaint)
    if complaint.is_about_the_picture:
        return DeclinedError(message, complaint)
    if status in (408, 409, 429) or (status >= 500 and status != 501):
        return UnavailableError(message)
    # Servers decline pictures in any words, so a bad request is this one's fault unless it blames a setting.
    if status in (400, 413, 415, 422, 451) and (complaint.field or "messages").startswith(
        ("messages", "image", "input")
    ):
        return DeclinedError(message, complaint)
    return UnusableServerError(message, complaint)
