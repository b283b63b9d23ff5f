"""GitHub's GraphQL API over a `Hub`. Every query is checked against the schema that GitHub publishes.

An object is a dictionary of its fields. A field that takes arguments, or costs something, is a function.
"""

import base64
from functools import cache
from pathlib import Path

from graphql import GraphQLError, build_schema, graphql_sync

from tests.github.stand_in.hub import LOGIN, NAME, OWNER, URL

SCHEMA = Path(__file__).parents[3] / ".cache/github/npm/schema.graphql"
_REPOSITORY_ID = "R_1"
_CREATED = "2025-01-01T00:00:00Z"
_LONGEST = {"title": 256, "body": 65_536}


@cache
def schema():
    return build_schema(SCHEMA.read_text(), assume_valid=True, no_location=True)


def error(kind, message):
    return GraphQLError(message, extensions={"type": kind})


def answer(hub, request):
    root = _Graph(hub).root()
    result = graphql_sync(schema(), request["query"], root, variable_values=request.get("variables"))
    document = result.formatted
    for each in document.get("errors", ()):
        each.update(each.pop("extensions", {}))  # GitHub puts `type` beside `message`
    return document


def connection(items, view=lambda item: item):
    """Returns the field that serves a list in pages."""

    def page(info, first=None, last=None, after=None, **_):
        size = first or last
        if size is None:
            words = f"You must provide a `first` or `last` value to paginate `{info.field_name}`."
            raise error("MISSING_PAGINATION_BOUNDARIES", words)
        if not 1 <= size <= 100:
            words = f"Requesting {size} records on `{info.field_name}` exceeds the limit of 100 records."
            raise error("EXCESSIVE_PAGINATION", words)
        start = max(len(items) - last, 0) if last else int(base64.b64decode(after)) if after else 0
        end = min(start + size, len(items))
        cursor = base64.b64encode(b"%d" % end).decode() if end > start else None
        return {
            "nodes": [view(item) for item in items[start:end]],
            "totalCount": len(items),
            "pageInfo": {"hasNextPage": end < len(items), "hasPreviousPage": start > 0, "endCursor": cursor},
        }

    return page


def _user(login):
    return {"__typename": "User", "id": f"U_{login}", "login": login}


def _ordered(items, arguments):
    return sorted(
        items, key=lambda each: each.number, reverse=arguments.get("orderBy", {}).get("direction") == "DESC"
    )


class _Graph:
    def __init__(self, hub):
        self.hub = hub
        self.tips = hub.refresh()

    def root(self):
        return {
            "viewer": _user(LOGIN),
            "repository": self.repository,
            "node": self.node,
            "search": self.search,
            "createPullRequest": self.create,
            "updatePullRequest": self.update,
            "closePullRequest": self.close,
        }

    def repository(self, _, owner, name, **__):
        if (owner.lower(), name.lower()) != (OWNER, NAME):
            raise error("NOT_FOUND", f"Could not resolve to a Repository with the name '{owner}/{name}'.")
        return {
            "id": _REPOSITORY_ID,
            "name": NAME,
            "owner": _user(OWNER),
            "hasIssuesEnabled": True,
            "isArchived": self.hub.is_archived,
            "viewerPermission": self.hub.permission,
            "issues": self.issues,
            "pullRequests": self.pulls,
            "pullRequest": self.numbered,
            "object": lambda _, oid: self.commit(oid),
        }

    def node(self, _, id):
        for pull in self.hub.pulls.values():
            for review in pull.reviews:
                if review.id == id:
                    return self.review(pull, review)
        raise error("NOT_FOUND", f"Could not resolve to a node with the global id of '{id}'")

    def issues(self, info, states=None, **arguments):
        found = [each for each in self.hub.issues.values() if not states or each.state in states]
        return connection(_ordered(found, arguments), self.issue)(info, **arguments)

    def search(self, info, query, first=None, last=None, after=None, **_):
        """Knows the qualifiers `label` and `state`. As on GitHub, only the first 1,000 results can be had.

        `last` pages forwards here, as `gh issue list` expects.
        """
        terms = [term.strip("()").replace('"', "").partition(":") for term in query.split()]
        labels = {value for name, _, value in terms if name == "label"}
        states = {value.upper() for name, _, value in terms if name == "state"} or {"OPEN", "CLOSED"}
        found = [
            each for each in self.hub.issues.values() if each.state in states and labels <= {*each.labels}
        ]
        page = connection(found[::-1][:1000], self.issue)(info, first=first or last, after=after)
        return page | {"issueCount": len(found)}

    def issue(self, issue):
        return {
            **vars(issue),
            "__typename": "Issue",
            "id": f"I_{issue.number}",
            "url": f"{URL}/issues/{issue.number}",
            "author": _user("stranger"),
            "createdAt": _CREATED,
            "updatedAt": _CREATED,
            "labels": connection(
                [{"id": f"LA_{name}", "name": name, "color": "ededed"} for name in issue.labels]
            ),
        }

    def pulls(self, info, states=None, **arguments):
        found = [
            pull
            for pull in self.hub.pulls.values()
            if (not states or pull.state in states)
            and arguments.get("headRefName") in (None, pull.branch)
            and arguments.get("baseRefName") in (None, pull.into)
        ]
        return connection(_ordered(found, arguments), self.pull)(info, **arguments)

    def numbered(self, _, number):
        if number not in self.hub.pulls:
            raise error("NOT_FOUND", f"Could not resolve to a PullRequest with the number of {number}.")
        return self.pull(self.hub.pulls[number])

    def pull(self, pull):
        def opinions(info, **arguments):
            latest = {each.author: each for each in pull.reviews if each.state != "COMMENTED"}
            found = [each for each in latest.values() if each.can_write or not arguments["writersOnly"]]
            return connection(found, lambda review: self.review(pull, review))(info, **arguments)

        is_open = pull.state == "OPEN"
        return {
            **vars(pull),
            "id": f"PR_{pull.number}",
            "url": pull.url,
            "headRefName": pull.branch,
            "baseRefName": pull.into,
            "headRefOid": pull.head,
            "isCrossRepository": pull.from_fork,
            "mergeable": lambda _: (
                self.hub.mergeable(self.tips[pull.into], pull.head) if is_open else "UNKNOWN"
            ),
            "mergeCommit": pull.merge_commit and self.commit(pull.merge_commit),
            "commits": connection([{"commit": self.commit(pull.head)}]),
            "latestOpinionatedReviews": opinions,
        }

    def review(self, pull, review):
        lines = [
            {"path": path, "line": line, "originalLine": line, "body": body}
            for path, line, body in review.comments
        ]
        return {
            **vars(review),
            "__typename": "PullRequestReview",
            "url": f"{pull.url}#pullrequestreview-{review.id.removeprefix('PRR_')}",
            "author": _user(review.author),
            "comments": connection(lines),
        }

    def commit(self, oid):
        checks = list(self.hub.checks.get(oid, {}).values())
        conclusions = {check.conclusion for check in checks} - {"SUCCESS", "NEUTRAL", "SKIPPED"}
        state = "FAILURE" if conclusions - {None} else "PENDING" if conclusions else "SUCCESS"
        rollup = {"state": state, "contexts": connection(checks, self.check)} if checks else None
        return {"__typename": "Commit", "oid": oid, "statusCheckRollup": rollup}

    def check(self, check):
        url = f"{URL}/runs/{check.id}"
        if check.is_status:
            return {
                "__typename": "StatusContext",
                "context": check.name,
                "state": check.conclusion or "PENDING",
                "description": check.summary,
                "targetUrl": url,
            }
        annotations = [
            {"path": path, "message": message, "location": {"start": {"line": line}}}
            for path, line, message in check.annotations
        ]
        return {
            **vars(check),
            "__typename": "CheckRun",
            "databaseId": check.id,
            "detailsUrl": url,
            "checkSuite": {"app": {"slug": "other-ci" if check.log is None else "github-actions"}},
            "annotations": connection(annotations),
        }

    def create(self, _, input):
        branch, into = input["headRefName"], input["baseRefName"]
        self.validate(input)
        if input["repositoryId"] != _REPOSITORY_ID:
            raise error("NOT_FOUND", "Could not resolve to a node with that global id")
        for side, name in (("Head", branch), ("Base", into)):
            if name not in self.tips:
                raise error("UNPROCESSABLE", f"{side} sha can't be blank, {side} ref must be a branch")
        same = (each for each in self.hub.pulls.values() if (each.branch, each.into) == (branch, into))
        if any(each.state == "OPEN" and not each.from_fork for each in same):
            raise error("UNPROCESSABLE", f"A pull request already exists for {OWNER}:{branch}.")
        if not self.hub.git("rev-list", f"{self.tips[into]}..{self.tips[branch]}"):
            raise error("UNPROCESSABLE", f"No commits between {into} and {branch}")
        return {
            "pullRequest": self.pull(self.hub.add_pull(branch, into, input["title"], input.get("body", "")))
        }

    def update(self, _, input):
        self.validate(input)
        pull = self.hub.pulls[int(input["pullRequestId"].removeprefix("PR_"))]
        pull.title, pull.body = input.get("title", pull.title), input.get("body", pull.body)
        return {"pullRequest": self.pull(pull)}

    def close(self, _, input):
        self.validate(input)
        pull = self.hub.pulls[int(input["pullRequestId"].removeprefix("PR_"))]
        if pull.state == "MERGED":
            raise error("UNPROCESSABLE", "Could not close the pull request.")
        pull.state = "CLOSED"
        return {"pullRequest": self.pull(pull)}

    def validate(self, input):
        if self.hub.permission == "READ":
            raise error("FORBIDDEN", "Resource not accessible by personal access token")
        if self.hub.is_archived:
            raise error("UNPROCESSABLE", "Repository was archived so is read-only")
        if not input.get("title", "unchanged").strip():
            raise error("UNPROCESSABLE", "Title can't be blank")
        for name, most in _LONGEST.items():
            if len(input.get(name, "")) > most:
                raise error("UNPROCESSABLE", f"{name.title()} is too long (maximum is {most} characters)")
