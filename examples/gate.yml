# Copy to .github/workflows/ in the repository that holds the model, and change the files and columns.
name: Audit the model
on: pull_request

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # It lists fourfold, and whatever the model needs.
      - run: pip install -r requirements.txt
      # --redact keeps people's rows out of the artifact.
      - name: Gate
        run: >
          fourfold audit data/test.csv --model model.skops --train data/train.csv
          --label repaid --protected sex --policy lending --fail-on fail --redact --out audit
      - name: Summarise
        if: ${{ !cancelled() && hashFiles('audit/audit.json') != '' }}
        run: |
          fourfold report audit/audit.json --format markdown --out audit/summary.md
          cat audit/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: audit
          path: audit
