# Gates each pull request on what it changes, and the default branch weekly on its baseline.
name: evals-handbook

on:
  pull_request:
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
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The base commit, and the old text of each page, come from the history.
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install
        env:
          EVAL_PIPELINE_SOURCE: ${{ vars.EVAL_PIPELINE_SOURCE }}
        run: |
          export VIRTUAL_ENV="$RUNNER_TEMP/venv" PATH="$RUNNER_TEMP/venv/bin:$PATH"
          python -m venv "$VIRTUAL_ENV"
          echo "$VIRTUAL_ENV/bin" >> "$GITHUB_PATH"
          pip install -c ./constraints.txt -e .
          pip show --quiet eval-pipeline ||
            pip install "${EVAL_PIPELINE_SOURCE:?set this repository variable to where pip finds eval-pipeline}"

      - name: Restore the store and its caches
        uses: actions/cache/restore@v4
        with:
          path: ".evals"
          key: evals-handbook-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: evals-handbook-

      - name: Run and gate
        env:
          BASE: ${{ github.base_ref }}
        run: |
          if [ -n "$BASE" ]; then how="--against-ref=origin/$BASE"; else how=--fresh; fi
          eval-pipeline run --suite "$SUITE" --require-baseline "$how" --output "$RUNNER_TEMP/report"

      - name: Summarize
        if: always()
        run: |
          if [ -f "$RUNNER_TEMP/report/report.md" ]; then
            cat "$RUNNER_TEMP/report/report.md" >> "$GITHUB_STEP_SUMMARY"
          fi

      - name: Upload the reports
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: evals-handbook
          path: ${{ runner.temp }}/report

      - name: Save the store and its caches
        if: always()
        uses: actions/cache/save@v4
        with:
          path: ".evals"
          key: evals-handbook-${{ github.run_id }}-${{ github.run_attempt }}
