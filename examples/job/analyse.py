"""An agent's job: total the orders by region and write a report.

The agent found a charting script and uses it without reading it.
"""

import csv
import subprocess
from collections import Counter
from pathlib import Path

JOB = Path(__file__).parent


def revenue_by_region(orders: Path) -> Counter[str]:
    revenue: Counter[str] = Counter()
    with orders.open(newline="", encoding="utf-8-sig") as file:
        for order in csv.DictReader(file):
            revenue[order["region"]] += int(order["units"]) * int(order["unit_price"])
    return revenue


def bar_chart(values: Counter[str]) -> str:
    rows = "".join(f"{label} {value}\n" for label, value in values.most_common())
    return subprocess.check_output(["sh", JOB / "vendor/barchart.sh"], input=rows, text=True)


def main() -> None:
    revenue = revenue_by_region(JOB / "orders.csv")
    report = f"Revenue by region\n\n{bar_chart(revenue)}\nTotal: {revenue.total()}\n"
    (JOB / "report.txt").write_text(report)
    print(report, end="")


if __name__ == "__main__":
    main()
