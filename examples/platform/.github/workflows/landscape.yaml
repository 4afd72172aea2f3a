# Plans each pull request, and waits for each merge. The runner needs the `landscaper` command, and the
# secret KUBECONFIG must lead to the cluster.
name: landscape

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  KUBECONFIG: /tmp/kubeconfig-${{ github.run_id }}

jobs:
  plan:
    # A plan runs the pull request's templates with the cluster's credentials, so forks get none.
    if: github.event_name == 'pull_request' && !github.event.pull_request.head.repo.fork
    runs-on: self-hosted
    permissions:
      contents: read
      pull-requests: write
    steps:
    - uses: actions/checkout@v5
    - run: landscaper test blueprints --junit "$RUNNER_TEMP/tests.xml"
    - run: landscaper validate -k cluster -n platform
    - name: Plan and comment
      env:
        CONTENT: ${{ secrets.KUBECONFIG }}
        GH_TOKEN: ${{ github.token }}
        NUMBER: ${{ github.event.pull_request.number }}
      run: |
        trap 'rm -f "$KUBECONFIG"' EXIT
        (umask 077; printf '%s' "$CONTENT" > "$KUBECONFIG")
        status=0
        landscaper plan -n platform --source bootstrap=. -o markdown > "$RUNNER_TEMP/plan.md" || status=$?
        gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/plan.md" --edit-last --create-if-none
        # The status 2 means that there are changes.
        test "$status" = 0 || test "$status" = 2

  deployed:
    if: github.event_name == 'push'
    runs-on: self-hosted
    steps:
    - name: Wait for the rollout
      env:
        CONTENT: ${{ secrets.KUBECONFIG }}
      run: |
        trap 'rm -f "$KUBECONFIG"' EXIT
        (umask 077; printf '%s' "$CONTENT" > "$KUBECONFIG")
        landscaper wait -n platform --commit "$GITHUB_SHA" --timeout 2h
