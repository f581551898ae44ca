"""Which diabetic patients had HbA1c over 9, and what were they taking?

    kgner match examples/diabetes_notes.xlsx --column 病历 -o tagged.jsonl
    kgner aggregate tagged.jsonl --group-by 患者编号 \
        --term 糖尿病 --term HbA1c --term 降糖药 -o patients.xlsx
    python examples/diabetes_cohort.py patients.xlsx

The notes are synthetic. `kgner predict MODEL` can replace `kgner match`.
"""

import sys

import pandas


def main():
    patients = pandas.read_excel(sys.argv[1], sheet_name="patients")
    # A value such as >14 is text. The evidence sheet has its sentence.
    highest = patients["HbA1c highest (%)"].astype(str).str.extract(r"([\d.]+)$")[0].astype(float)
    cohort = patients[patients["糖尿病"].isin(["yes", "conflicting"]) & (highest > 9)]
    print(cohort[["患者编号", "糖尿病", "HbA1c highest (%)", "降糖药 details"]].to_csv(index=False))


if __name__ == "__main__":
    main()
