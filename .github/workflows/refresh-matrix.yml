---
# Opens a pull request when upstream's feeds have news. A feed that cannot be read fails the run.
name: Refresh the matrix
on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:
permissions:
  contents: read
concurrency: refresh-matrix
jobs:
  refresh:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      actions: write
      contents: write
      pull-requests: write
    env:
      BRANCH: refresh-matrix
    steps:
      - uses: actions/checkout@v4
        with:
          # What the next step installs gets no token.
          persist-credentials: false
      - name: Read the feeds, and write the data and the pages
        shell: bash
        run: |
          make setup
          make --silent refresh-matrix | tee "$RUNNER_TEMP/changes.txt"
          make docs
          { echo '```diff'; cat "$RUNNER_TEMP/changes.txt"; echo '```'; } | tee "$RUNNER_TEMP/body.md" >> "$GITHUB_STEP_SUMMARY"
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if git diff --quiet -- plugins; then exit 0; fi
          gh auth setup-git
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          if git fetch origin "$BRANCH" && [ "$(git log -1 --format=%an FETCH_HEAD)" != 'github-actions[bot]' ]; then
            echo "::error::Someone has committed to $BRANCH. Merge that branch or delete it."
            exit 1
          fi
          git switch -c "$BRANCH"
          git commit --all -m 'Refresh the matrix from its feeds' -m "$(cat "$RUNNER_TEMP/changes.txt")"
          git push --force origin "$BRANCH"
          if [ "$(gh pr list --head "$BRANCH" --json number --jq length)" = 0 ]; then
            gh pr create --head "$BRANCH" --title 'Refresh the matrix from its feeds' --body-file "$RUNNER_TEMP/body.md"
          else
            gh pr edit "$BRANCH" --body-file "$RUNNER_TEMP/body.md"
          fi
          # A push with this token starts no workflow by itself.
          gh workflow run test.yml --ref "$BRANCH"
