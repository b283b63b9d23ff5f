"""The GraphQL that Tower sends. Whatever varies is a variable, except the numbers of pull requests."""

from collections.abc import Iterable

_PAGE = "pageInfo { hasNextPage endCursor }"
_STATUS = """
fragment Status on PullRequest {
  number url state headRefOid mergeable isCrossRepository
  mergeCommit { oid }
  commits(last: 1) { nodes { commit { oid statusCheckRollup { state } } } }
  latestOpinionatedReviews(first: 100, writersOnly: true) { nodes { id state } }
}"""

ACCESS = """
query Access($owner: String!, $name: String!) {
  viewer { login }
  repository(owner: $owner, name: $name) { id isArchived viewerPermission }
}"""

FIND = f"""
query Find($owner: String!, $name: String!, $branch: String!, $after: String) {{
  repository(owner: $owner, name: $name) {{
    pullRequests(headRefName: $branch, first: 20, after: $after, orderBy: {{field: CREATED_AT, direction: DESC}}) {{
      nodes {{ ...Status }} {_PAGE}
    }}
  }}
}}{_STATUS}"""

REPOSITORY_ID = """
query RepositoryId($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { id } }"""

OPEN = f"""
mutation Open($input: CreatePullRequestInput!) {{
  createPullRequest(input: $input) {{ pullRequest {{ ...Status }} }}
}}{_STATUS}"""

PULL = f"""
query Pull($owner: String!, $name: String!, $number: Int!) {{
  repository(owner: $owner, name: $name) {{ pullRequest(number: $number) {{ id ...Status }} }}
}}{_STATUS}"""

CLOSE = f"""
mutation Close($id: ID!) {{
  closePullRequest(input: {{pullRequestId: $id}}) {{ pullRequest {{ ...Status }} }}
}}{_STATUS}"""

DESCRIBE = """
mutation Describe($input: UpdatePullRequestInput!) { updatePullRequest(input: $input) { pullRequest { id } } }"""

CHECKS = f"""
query Checks($owner: String!, $name: String!, $commit: GitObjectID!, $after: String) {{
  repository(owner: $owner, name: $name) {{
    object(oid: $commit) {{ ... on Commit {{ statusCheckRollup {{ contexts(first: 100, after: $after) {{
      nodes {{
        ... on StatusContext {{ context state description targetUrl }}
        ... on CheckRun {{
          databaseId name conclusion detailsUrl title summary text
          checkSuite {{ app {{ slug }} }}
          annotations(first: 20) {{ nodes {{ path message location {{ start {{ line }} }} }} }}
        }}
      }}
      {_PAGE}
    }} }} }} }}
  }}
}}"""

REVIEW = f"""
query Review($id: ID!, $after: String) {{
  node(id: $id) {{ ... on PullRequestReview {{
    url body author {{ login }}
    comments(first: 100, after: $after) {{ nodes {{ path line originalLine body }} {_PAGE} }}
  }} }}
}}"""


def follow(numbers: Iterable[int]) -> str:
    """Ask by number, so that the cost does not grow with other people's pull requests."""
    fields = " ".join(f"n{number:d}: pullRequest(number: {number:d}) {{ ...Status }}" for number in numbers)
    return f"""
query Follow($owner: String!, $name: String!) {{ repository(owner: $owner, name: $name) {{ {fields} }} }}{_STATUS}"""
