//! The demo's generated Python project, and the changes that its user asks for.

use anyhow::Result;
use stow_eval::Site;

pub const MODULES: [&str; 24] = [
    "invoice",
    "basket",
    "refund",
    "coupon",
    "shipment",
    "customer",
    "supplier",
    "warehouse",
    "payment",
    "ledger",
    "catalog",
    "review",
    "voucher",
    "pickup",
    "address",
    "currency",
    "receipt",
    "stock",
    "bundle",
    "courier",
    "deposit",
    "tariff",
    "rebate",
    "quote",
];
const VERBS: [&str; 6] = ["total", "validate", "merge", "export", "archive", "reprice"];
const FIELDS: [&str; 7] = ["quantity", "amount", "weight", "discount", "tax", "margin", "volume"];

pub const CHANGELOG: &str = "CHANGELOG.md";
pub const CHANGELOG_HEADING: &str = "## Changes since the last release";

/// One module, and the bug in it.
#[derive(Clone, Copy)]
pub struct Task(pub usize);

impl Task {
    pub fn module(self) -> &'static str {
        MODULES[self.0 % MODULES.len()]
    }

    pub fn field(self) -> &'static str {
        FIELDS[self.0 % FIELDS.len()]
    }

    pub fn function(self) -> String {
        format!("total_{}_{}", self.module(), self.field())
    }

    pub fn source_path(self) -> String {
        format!("shop/{}.py", self.module())
    }

    pub fn test_path(self) -> String {
        format!("tests/test_{}.py", self.module())
    }

    pub fn log_path(self) -> String {
        format!("ci/{}.log", self.module())
    }

    pub fn faulty_line(self) -> String {
        check_line(&self.function(), self.field())
    }

    pub fn test_line(self) -> String {
        format!("def test_{}_of_no_rows():", self.function())
    }

    /// Stated once, in the module's CI log.
    pub fn seed(self) -> u64 {
        (self.0 as u64 + 7) * 2_654_435_761 % 100_000_000
    }

    fn functions(self) -> impl Iterator<Item = (String, &'static str)> {
        let module = self.module();
        VERBS
            .into_iter()
            .flat_map(move |verb| FIELDS.map(|field| (format!("{verb}_{module}_{field}"), field)))
    }

    fn source(self) -> String {
        let function = |(name, field): (String, &str)| {
            format!(
                "def {name}(rows, settings):\n    \"\"\"Applies the shop's rules to the {field} of each row.\"\"\"\n    \
                 result = Decimal(0)\n    for row in rows:\n{}\n        \
                 result += Decimal(row.{field}) * settings.factor(\"{field}\")\n    \
                 return result.quantize(settings.precision)\n\n\n",
                check_line(&name, field),
            )
        };
        "from decimal import Decimal\n\nfrom shop.rules import require\n\n\n".to_owned()
            + &self.functions().map(function).collect::<String>()
    }

    fn tests(self) -> String {
        let module = self.module();
        let test = |(name, _)| {
            format!("def test_{name}_of_no_rows():\n    assert {module}.{name}([], SETTINGS) == 0\n\n\n")
        };
        format!("from shop import {module}\nfrom tests.fixtures import SETTINGS\n\n\n")
            + &self.functions().map(test).collect::<String>()
    }

    fn log(self) -> String {
        let path = self.test_path();
        let passed: String =
            self.functions().map(|(name, _)| format!("{path}::test_{name}_of_no_rows PASSED\n")).collect();
        format!(
            "Using random seed {}\n{passed}{path}::test_random_rows FAILED\nAssertionError: {} returned a negative total\n",
            self.seed(),
            self.function(),
        )
    }
}

fn check_line(function: &str, field: &str) -> String {
    format!("        require(row.{field} is not None, \"{function}\")")
}

pub fn create(site: &Site) -> Result<()> {
    for task in (0..MODULES.len()).map(Task) {
        site.write(&task.source_path(), &task.source())?;
        site.write(&task.test_path(), &task.tests())?;
        site.write(&task.log_path(), &task.log())?;
    }
    site.write(CHANGELOG, &format!("# Changelog\n\n{CHANGELOG_HEADING}\n"))
}
