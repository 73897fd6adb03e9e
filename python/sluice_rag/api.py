"""Each request and reply, as written by `write_api.py`. The service's `/docs` explains their fields."""

from typing import Any, Literal, NotRequired, TypedDict

Mode = Literal["simple", "professional"]
Source = Literal["code", "issues", "repos", "web"]


class RetrieveRequest(TypedDict):
    deadline_ms: NotRequired[int | None]
    explain: NotRequired[bool]
    languages: NotRequired[list[str]]
    max_tokens: NotRequired[int | None]
    mode: NotRequired[Mode]
    paths: NotRequired[list[str]]
    query: str
    repos: NotRequired[list[str]]
    sources: NotRequired[list[Source]]
    top_n: NotRequired[int | None]


class Gap(TypedDict):
    detail: str
    reason: str
    repo: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]


Outcome = Literal["ok", "no_hit", "partial", "error", "skipped"]


class Place(TypedDict):
    cell: NotRequired[int | None]
    commit: NotRequired[str | None]
    path: str
    repo: str
    start_line: int


ThreadState = Literal["open", "closed", "merged"]


class Context(TypedDict):
    cell: NotRequired[int | None]
    commit: NotRequired[str | None]
    context: str
    copies: NotRequired[list[Place]]
    end_line: NotRequired[int | None]
    lossy: NotRequired[bool]
    path: NotRequired[str | None]
    redacted: NotRequired[bool]
    repo: NotRequired[str | None]
    score: float
    signals: NotRequired[dict[str, float]]
    source: Source
    start_line: NotRequired[int | None]
    state: NotRequired[ThreadState | None]
    title: NotRequired[str | None]
    tokens: int
    url: NotRequired[str | None]


class Report(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]


class Coverage(TypedDict):
    repos: int
    searched: int


class Searched(TypedDict):
    commit: NotRequired[str | None]
    embedded: NotRequired[float | None]
    left_out: NotRequired[dict[str, int]]
    ref: NotRequired[str | None]
    repo: str


class SourceReport(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    coverage: NotRequired[Coverage | None]
    projects: NotRequired[list[str]]
    searches: NotRequired[list[str]]
    snapshots: NotRequired[list[Searched]]


class Usage(TypedDict):
    github_calls: int
    llm_calls: int
    llm_input_tokens: int
    llm_output_tokens: int
    queue_ms: int
    total_ms: int


class RetrieveReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    contexts: list[Context]
    ranking: NotRequired[Report | None]
    sources: dict[str, SourceReport]
    usage: Usage


class InlineFile(TypedDict):
    content: str
    path: str


AnalyzeFormat = Literal["json", "sarif", "markdown"]
Output = Literal["findings", "text"]
AnalyzedPullRequest = dict[str, Any] | int | str


class AnalyzeRequest(TypedDict):
    baseline: NotRequired[list[str]]
    batch_tokens: NotRequired[int | None]
    context: NotRequired[list[str]]
    deadline_ms: NotRequired[int | None]
    dry_run: NotRequired[bool]
    files: NotRequired[list[InlineFile] | None]
    format: NotRequired[AnalyzeFormat]
    max_concurrency: NotRequired[int | None]
    max_total_tokens: NotRequired[int | None]
    min_confidence: NotRequired[float | None]
    output: NotRequired[Output | None]
    paths: NotRequired[list[str]]
    preset: NotRequired[Literal["security", "quality", "skill"] | list[Literal["security", "quality", "skill"]]]
    prompt: NotRequired[str | None]
    pull_request: NotRequired[AnalyzedPullRequest | None]
    repo: NotRequired[str | None]
    scan_all: NotRequired[bool]
    schema: NotRequired[dict[str, Any] | None]
    stream: NotRequired[bool]
    verify: NotRequired[bool]


Preset = Literal["security", "quality", "skill"]


class BatchReport(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    end_line: NotRequired[int | None]
    index: int
    path: str
    preset: NotRequired[Preset | None]
    result: Any
    start_line: NotRequired[int | None]


Severity = Literal["low", "medium", "high", "critical"]


class Finding(TypedDict):
    changed: NotRequired[bool | None]
    confidence: float
    end_line: int
    explanation: NotRequired[str | None]
    fingerprint: NotRequired[str]
    message: str
    path: NotRequired[str]
    remediation: NotRequired[str | None]
    rule_id: str
    severity: Severity
    start_line: int


MaskedText = str


class Dropped(TypedDict):
    finding: Finding
    reason: MaskedText


class Estimate(TypedDict):
    batches: int
    cached_batches: int
    cached_tokens: int
    files: int
    input_tokens: int


class Suppressed(TypedDict):
    changed: NotRequired[bool | None]
    confidence: float
    end_line: int
    explanation: NotRequired[str | None]
    fingerprint: NotRequired[str]
    message: str
    path: NotRequired[str]
    remediation: NotRequired[str | None]
    rule_id: str
    severity: Severity
    start_line: int
    reason: Literal["baseline", "min_confidence"]


class AnalyzeReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    batches: list[BatchReport]
    commit: NotRequired[str | None]
    dropped: list[Dropped]
    estimate: NotRequired[Estimate | None]
    findings: list[Finding]
    markdown: NotRequired[str | None]
    notes: NotRequired[list[str]]
    repo: NotRequired[str | None]
    suppressed: list[Suppressed]
    usage: Usage


class Evidence(TypedDict):
    cell: NotRequired[int | None]
    commit: NotRequired[str | None]
    context: str
    copies: NotRequired[list[Place]]
    doc_id: NotRequired[Any]
    end_line: NotRequired[int | None]
    lossy: NotRequired[bool]
    metadata: NotRequired[Any]
    path: NotRequired[str | None]
    redacted: NotRequired[bool]
    repo: NotRequired[str | None]
    score: NotRequired[float | None]
    signals: NotRequired[dict[str, float]]
    source: NotRequired[Source | None]
    start_line: NotRequired[int | None]
    state: NotRequired[ThreadState | None]
    title: NotRequired[str | None]
    tokens: NotRequired[int]
    url: NotRequired[str | None]


Speaker = Literal["user", "assistant"]


class Turn(TypedDict):
    content: str
    role: Speaker


class AnswerRequest(TypedDict):
    contexts: NotRequired[list[Evidence] | None]
    deadline_ms: NotRequired[int | None]
    explain: NotRequired[bool]
    history: NotRequired[list[Turn]]
    instructions: NotRequired[str | None]
    languages: NotRequired[list[str]]
    max_tokens: NotRequired[int | None]
    min_score: NotRequired[float]
    mode: NotRequired[Mode]
    paths: NotRequired[list[str]]
    query: str
    repos: NotRequired[list[str]]
    sources: NotRequired[list[Source]]
    stream: NotRequired[bool]
    top_n: NotRequired[int | None]


class Citation(TypedDict):
    doc_id: NotRequired[Any]
    end_line: NotRequired[int | None]
    metadata: NotRequired[Any]
    number: int
    path: NotRequired[str | None]
    start_line: NotRequired[int | None]
    url: NotRequired[str | None]


class AnswerReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    answer: str
    citations: list[Citation]
    contexts: list[Evidence]
    sources: NotRequired[dict[str, SourceReport]]
    usage: Usage


class CompareRequest(TypedDict):
    base: NotRequired[str | None]
    context_lines: NotRequired[int | None]
    cursor: NotRequired[str | None]
    deadline_ms: NotRequired[int | None]
    head: NotRequired[str | None]
    max_tokens: NotRequired[int | None]
    paths: NotRequired[list[str]]
    repo: NotRequired[str | None]
    url: NotRequired[str | None]


ApiDifference = Literal["added", "removed", "signature"]


class ApiChange(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    after: NotRequired[MaskedText | None]
    before: NotRequired[MaskedText | None]
    change: ApiDifference
    moved_to: NotRequired[str | None]
    name: str
    path: str


class CommitSummary(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    date: str
    sha: str
    subject: MaskedText


class Imports(TypedDict):
    added: list[str]
    removed: list[str]


class Symbol(TypedDict):
    kind: str
    line: int
    name: str
    parent: NotRequired[str | None]


class Symbols(TypedDict):
    added: list[Symbol]
    changed: list[Symbol]
    removed: list[Symbol]


class FileChange(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    analysis_skipped: NotRequired[str | None]
    change_categories: list[str]
    imports: Imports
    symbols: Symbols
    additions: int
    binary: NotRequired[bool]
    change_type: str
    changes: int
    continued: NotRequired[bool]
    deletions: int
    diff: NotRequired[MaskedText | None]
    encoding: NotRequired[str | None]
    file_path: str
    language: NotRequired[str | None]
    lossy: NotRequired[bool]
    previous_path: NotRequired[str | None]
    redacted: NotRequired[bool]
    related_modules: list[str]


class Omitted(TypedDict):
    count: int
    needs_tokens: NotRequired[int | None]
    paths: NotRequired[list[str]]
    reason: str
    section: str


class CompareReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    api_changes: list[ApiChange]
    base: str
    behind_by: NotRequired[int | None]
    changed_files: int
    changelog: NotRequired[MaskedText | None]
    commits: list[CommitSummary]
    file_changes: list[FileChange]
    head: str
    next_cursor: NotRequired[str | None]
    omitted: list[Omitted]
    repo: str
    sections: dict[str, Report]
    usage: Usage


class DiffRequest(TypedDict):
    base: NotRequired[str | None]
    context_lines: NotRequired[int | None]
    deadline_ms: NotRequired[int | None]
    head: NotRequired[str | None]
    path: str


class DiffReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    analysis_skipped: NotRequired[str | None]
    change_categories: list[str]
    imports: Imports
    symbols: Symbols
    additions: int
    binary: NotRequired[bool]
    deletions: int
    diff: str


class FileRequest(TypedDict):
    deadline_ms: NotRequired[int | None]
    end_line: NotRequired[int | None]
    path: NotRequired[str | None]
    repo: NotRequired[str | None]
    start_line: NotRequired[int | None]
    url: NotRequired[str | None]


FileKind = Literal["text", "binary", "symlink", "submodule", "lfs", "directory", "too_large", "withheld"]


class FileReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    content: NotRequired[str | None]
    end_line: NotRequired[int | None]
    kind: FileKind
    lossy: bool
    redacted: bool
    size: NotRequired[int | None]
    start_line: NotRequired[int | None]
    target: NotRequired[str | None]
    total_lines: NotRequired[int | None]
    commit: NotRequired[str | None]
    path: str
    repo: str
    url: NotRequired[str | None]
    usage: Usage


class GrepRequest(TypedDict):
    context_lines: NotRequired[int]
    cursor: NotRequired[str | None]
    deadline_ms: NotRequired[int | None]
    ignore_case: NotRequired[bool]
    limit: NotRequired[int | None]
    paths: NotRequired[list[str]]
    pattern: str
    regex: NotRequired[bool]
    repo: str


class GrepMatch(TypedDict):
    after: NotRequired[list[str]]
    before: NotRequired[list[str]]
    commit: NotRequired[str | None]
    line: int
    lossy: NotRequired[bool]
    path: str
    redacted: NotRequired[bool]
    repo: NotRequired[str | None]
    text: str
    url: NotRequired[str | None]
    within: NotRequired[str | None]


class GrepReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    commit: NotRequired[str | None]
    coverage: NotRequired[Coverage | None]
    left_out: dict[str, int]
    matches: list[GrepMatch]
    next_cursor: NotRequired[str | None]
    repo: str
    total: int
    usage: Usage


class HistoryRequest(TypedDict):
    deadline_ms: NotRequired[int | None]
    end_line: NotRequired[int | None]
    limit: NotRequired[int | None]
    path: NotRequired[str | None]
    repo: NotRequired[str | None]
    start_line: NotRequired[int | None]
    symbol: NotRequired[str | None]
    url: NotRequired[str | None]


class HistoryThread(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    excerpt: NotRequired[MaskedText | None]
    number: int
    repo: str
    title: MaskedText
    url: str


class HistoryCommit(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    date: str
    sha: str
    subject: MaskedText
    excerpt: NotRequired[MaskedText | None]
    issues: list[HistoryThread]
    lines: NotRequired[list[list[int]]]
    pull_request: NotRequired[HistoryThread | None]
    url: NotRequired[str | None]


class HistoryReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    commit: NotRequired[str | None]
    commits: list[HistoryCommit]
    has_more: bool
    lines: list[list[int]]
    path: str
    repo: str
    uncommitted: NotRequired[list[list[int]]]
    usage: Usage


class IssueRequest(TypedDict):
    deadline_ms: NotRequired[int | None]
    number: NotRequired[int | None]
    repo: NotRequired[str | None]
    url: NotRequired[str | None]


class Post(TypedDict):
    author: NotRequired[str | None]
    body: str
    created_at: str
    redacted: NotRequired[bool]
    url: str


class IssueReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    author: NotRequired[str | None]
    body: str
    created_at: str
    redacted: NotRequired[bool]
    url: str
    comments: list[Post]
    labels: list[str]
    number: int
    repo: str
    state: str
    title: str
    usage: Usage


class OutlineRequest(TypedDict):
    deadline_ms: NotRequired[int | None]
    max_tokens: NotRequired[int | None]
    path: NotRequired[str | None]
    repo: str


class OutlineSymbol(TypedDict):
    depth: NotRequired[int]
    end_line: int
    kind: str
    name: str
    signature: str
    start_line: int


class FileOutline(TypedDict):
    path: str
    symbols: list[OutlineSymbol]


class OutlineReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    commit: NotRequired[str | None]
    files: list[FileOutline]
    omitted: int
    repo: str
    usage: Usage


class PullRequestRequest(TypedDict):
    commit_files: NotRequired[bool]
    context_lines: NotRequired[int | None]
    cursor: NotRequired[str | None]
    deadline_ms: NotRequired[int | None]
    head_sha: NotRequired[str | None]
    max_tokens: NotRequired[int | None]
    number: NotRequired[int | None]
    paths: NotRequired[list[str]]
    related_code: NotRequired[bool]
    repo: NotRequired[str | None]
    url: NotRequired[str | None]


class CheckRun(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    completed_at: NotRequired[str | None]
    conclusion: NotRequired[str | None]
    details_url: NotRequired[str | None]
    external_details_url: NotRequired[MaskedText | None]
    external_id: NotRequired[MaskedText | None]
    id: NotRequired[int | None]
    name: MaskedText
    started_at: NotRequired[str | None]
    status: str


class CommitStatus(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    context: MaskedText
    created_at: NotRequired[str | None]
    description: NotRequired[MaskedText | None]
    state: str
    target_url: NotRequired[MaskedText | None]
    updated_at: NotRequired[str | None]


class PullRequestChecks(TypedDict):
    check_runs: list[CheckRun]
    state: NotRequired[str | None]
    statuses: list[CommitStatus]


class CommitStats(TypedDict):
    additions: int
    deletions: int
    total: int


class PullRequestCommit(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    author: NotRequired[MaskedText | None]
    date: NotRequired[str | None]
    files: NotRequired[list[str] | None]
    message: MaskedText
    sha: str
    stats: NotRequired[CommitStats | None]


class ConfigChange(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    change_type: str
    content: NotRequired[MaskedText | None]
    file_path: str


class DependencyChange(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    change: str
    ecosystem: str
    file_path: str
    group: MaskedText
    new_version: NotRequired[MaskedText | None]
    old_version: NotRequired[MaskedText | None]
    package: MaskedText


class Interaction(TypedDict):
    diff_hunk: NotRequired[MaskedText | None]
    in_reply_to_id: NotRequired[int | None]
    line: NotRequired[int | None]
    original_line: NotRequired[int | None]
    path: NotRequired[str]
    resolved: NotRequired[bool | None]
    review_id: NotRequired[int | None]
    side: NotRequired[str | None]
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    author: NotRequired[str | None]
    author_association: NotRequired[str | None]
    comment_id: NotRequired[int | None]
    content: MaskedText
    created_at: NotRequired[str | None]
    state: NotRequired[str | None]
    type: str


class PullRequestMetadata(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    additions: int
    author: NotRequired[str | None]
    author_association: NotRequired[str | None]
    base_branch: MaskedText
    base_sha: str
    changed_files: int
    created_at: NotRequired[str | None]
    deletions: int
    description: NotRequired[MaskedText | None]
    draft: bool
    head_branch: MaskedText
    head_repo: NotRequired[str | None]
    head_sha: str
    labels: list[MaskedText]
    merge_base_sha: NotRequired[str | None]
    merged_at: NotRequired[str | None]
    number: int
    state: str
    title: MaskedText
    updated_at: NotRequired[str | None]
    url: str


class RelatedCodeUse(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    line: int
    path: str
    text: MaskedText
    url: NotRequired[str | None]
    within: NotRequired[str | None]


class RelatedCode(TypedDict):
    change: str
    file_path: str
    parent: NotRequired[str | None]
    symbol: str
    tests: list[RelatedCodeUse]
    total: int
    usages: list[RelatedCodeUse]


class RelatedIssue(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    closes: bool
    issue_content: MaskedText
    issue_number: int
    kind: str
    repo: str
    state: str
    title: MaskedText
    url: str


class PullRequestReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    ci_cd_results: PullRequestChecks
    commits: list[PullRequestCommit]
    config_changes: list[ConfigChange]
    dependency_changes: list[DependencyChange]
    file_changes: list[FileChange]
    interactions: list[Interaction]
    next_cursor: NotRequired[str | None]
    omitted: list[Omitted]
    pr_metadata: PullRequestMetadata
    related_code: list[RelatedCode]
    related_issues: list[RelatedIssue]
    repo: str
    sections: dict[str, Report]
    usage: Usage


RepoState = Literal["ready", "indexing", "failed"]


class RepoStatus(TypedDict):
    checked_at: NotRequired[str | None]
    commit: NotRequired[str | None]
    description: NotRequired[str | None]
    detail: NotRequired[str | None]
    files: NotRequired[int | None]
    reason: NotRequired[str | None]
    repo: str
    state: RepoState
    threads: NotRequired[int | None]


class ReposReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    next_cursor: NotRequired[str | None]
    repos: list[RepoStatus]
    usage: Usage


class ReposRequest(TypedDict):
    contains: NotRequired[str | None]
    cursor: NotRequired[str | None]
    deadline_ms: NotRequired[int | None]


class SymbolRequest(TypedDict):
    cursor: NotRequired[str | None]
    deadline_ms: NotRequired[int | None]
    limit: NotRequired[int | None]
    name: str
    paths: NotRequired[list[str]]
    repo: str


class SymbolDefinition(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    commit: NotRequired[str | None]
    context: str
    context_line: int
    end_line: int
    kind: str
    name: str
    parent: NotRequired[str | None]
    path: str
    repo: str
    signature: str
    start_line: int
    url: NotRequired[str | None]


ReferenceConfidence = Literal["high", "medium", "low"]


class SymbolReference(TypedDict):
    redacted: NotRequired[bool]
    truncated: NotRequired[bool]
    commit: NotRequired[str | None]
    confidence: ReferenceConfidence
    line: int
    path: str
    repo: str
    text: str
    url: NotRequired[str | None]
    within: NotRequired[str | None]


class SymbolReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    coverage: NotRequired[Coverage | None]
    definitions: list[SymbolDefinition]
    next_cursor: NotRequired[str | None]
    references: list[SymbolReference]
    total: int
    total_definitions: int
    unrelated: int
    usage: Usage


class TreeRequest(TypedDict):
    deadline_ms: NotRequired[int | None]
    depth: NotRequired[int | None]
    path: NotRequired[str | None]
    repo: NotRequired[str | None]
    url: NotRequired[str | None]


TreeEntryKind = Literal["file", "directory", "symlink", "submodule"]


class TreeEntry(TypedDict):
    kind: TreeEntryKind
    path: str
    size: NotRequired[int | None]
    target: NotRequired[str | None]


class TreeReply(TypedDict):
    detail: NotRequired[str | None]
    gaps: NotRequired[list[Gap]]
    outcome: Outcome
    reason: NotRequired[str | None]
    retry_after_secs: NotRequired[int | None]
    commit: NotRequired[str | None]
    entries: list[TreeEntry]
    repo: str
    usage: Usage
