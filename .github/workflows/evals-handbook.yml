# Gates each pull request on what it changes, and the default branch weekly on its baseline.
name: evals-handbook

on:
  pull_request:
  push: # Pull requests can read the cache of the default branch, but not each other's.
    branches: ["main", "master"]
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  evals:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      SUITE: "assets/suite.yaml"
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # The base commit, and the old text of each page, come from the history.
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"

      - name: Install uv
        run: python -m pip install --quiet uv

      - name: Install the project's packages
        env:
          ENVIRONMENT: ${{ runner.temp }}/venv
          PROJECT: "./."
        run: |
          uv venv --no-project --python 3.11 "$ENVIRONMENT"
          VIRTUAL_ENV=$(realpath "$ENVIRONMENT")
          export VIRTUAL_ENV UV_PYTHON="$VIRTUAL_ENV"
          cd "$PROJECT"
          uv pip install -c constraints.txt -r pyproject.toml
          uv pip install --no-deps -e . || echo "It builds no package, and runs from its files."

      - name: Install eval-pipeline
        env:
          EVAL_PIPELINE_SOURCE: ${{ vars.EVAL_PIPELINE_SOURCE }}
          PROJECT: "./."
        run: |
          fail() { echo "::error::$*"; exit 1; }
          export VIRTUAL_ENV="$RUNNER_TEMP/venv" UV_PYTHON="$RUNNER_TEMP/venv"
          echo "$VIRTUAL_ENV/bin" >> "$GITHUB_PATH"
          if uv pip show --quiet eval-pipeline; then exit 0; fi
          [ -n "$EVAL_PIPELINE_SOURCE" ] ||
            fail "Set the repository variable EVAL_PIPELINE_SOURCE to a URL of eval-pipeline." \
              "A fork's pull request gets no variables: for those, write the URL into this workflow."
          cd "$PROJECT"
          uv pip install -c constraints.txt -r pyproject.toml "$EVAL_PIPELINE_SOURCE" ||
            fail "eval-pipeline could not be installed beside the versions of pyproject.toml," \
              "which are under test and are never moved. If uv names a conflict above, give the" \
              "app its own environment with target.python, and write this workflow again."

      - name: Restore the store and its caches
        uses: actions/cache/restore@v6
        with:
          path: "./.evals"
          key: evals-handbook-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: evals-handbook-

      - name: Run and gate
        id: gate
        run: |
          case "$GITHUB_EVENT_NAME" in
            pull_request) how=(--against-ref=HEAD^1 --fix) ;; # The base that this merge commit was made on.
            push) how=(--no-fail) ;; # It only fills the cache.
            *) how=(--fresh) ;;
          esac
          eval-pipeline run --suite "$SUITE" --require-baseline "${how[@]}" --output "$RUNNER_TEMP/report"

      - name: Summarize
        if: always()
        run: |
          if [ -f "$RUNNER_TEMP/report/report.md" ]; then
            cat "$RUNNER_TEMP/report/report.md" >> "$GITHUB_STEP_SUMMARY"
          fi

      - name: Upload the reports
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: evals-handbook
          path: ${{ runner.temp }}/report

      - name: Save the store and its caches
        if: always()
        uses: actions/cache/save@v6
        with:
          path: "./.evals"
          key: evals-handbook-${{ github.run_id }}-${{ github.run_attempt }}

  comment: # A job of its own, so that the pull request's code never holds a token that can write.
    needs: evals
    if: ${{ !cancelled() && github.event_name == 'pull_request' }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    concurrency: evals-handbook-comment-${{ github.event.pull_request.number }}
    steps:
      - uses: actions/download-artifact@v8
        continue-on-error: true # A run that ended early has no report.
        with:
          name: evals-handbook
          path: ${{ runner.temp }}/report

      - name: Keep one comment up to date
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          MARK: "<!-- eval-pipeline: handbook -->"
        run: |
          skip() { echo "::notice::No comment was written: $*"; exit 0; }
          api="repos/$GITHUB_REPOSITORY" report="$RUNNER_TEMP/report/report.md" body="$RUNNER_TEMP/comment.md"
          head=$(gh api "$api/pulls/$NUMBER" --jq .head.sha) || skip "the pull request could not be read."
          [ "$head" = "$COMMIT" ] || skip "the pull request has a newer commit."
          {
            printf '%s\n\n' "$MARK"
            if [ ! -f "$report" ]; then
              echo "The evaluation ended before it had a verdict."
            elif [ "$(wc -c < "$report")" -gt 60000 ]; then # A comment holds 65,536 characters.
              head -c 60000 "$report" | sed '$d'
              printf '\n%s\n' "The rest is in the run's summary."
            else
              cat "$report"
            fi
            printf '\n%s\n' "For $COMMIT · [the run]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID)"
          } > "$body"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          ids=$(gh api --paginate "$api/issues/$NUMBER/comments" --jq "$ours") || skip "the comments could not be read."
          id=$(echo "$ids" | sed -n 1p)
          if [ -n "$id" ]; then how=PATCH place="comments/$id"; else how=POST place="$NUMBER/comments"; fi
          gh api --silent --method "$how" "$api/issues/$place" --field "body=@$body" ||
            skip "this token may not write one, as for a fork. The report is in the run's summary."
