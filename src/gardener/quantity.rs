//! Kubernetes quantities as Go spells them, which is what it hashes and stores.

use serde::{Deserialize, Serialize};
use serde_json::Value;

const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// From 10^-9 upwards.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const NANOS: u128 = 1_000_000_000;

/// A quantity in Go's spelling. It is never negative.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Value")]
pub struct Quantity(String);

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Binary,
    Decimal,
    Exponent,
}

struct Parsed {
    /// Rounded up to billionths.
    nanos: u128,
    notation: Notation,
    /// Whether Go takes the text for canonical, and so keeps it as it is. Its test is only rough, and also passes
    /// `1.125G` and `+1`.
    looks_canonical: bool,
}

impl TryFrom<Value> for Quantity {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let parsed = parse(&text).ok_or_else(|| format!("{value} is not a quantity such as 500m or 16Gi"))?;
        Ok(Self(if parsed.looks_canonical { text } else { spell(parsed.nanos, parsed.notation) }))
    }
}

impl Quantity {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The amount in whole units, such as bytes or cores, rounded up.
    pub fn units(&self) -> u64 {
        parse(&self.0).map_or(0, |parsed| u64::try_from(parsed.nanos.div_ceil(NANOS)).unwrap_or(u64::MAX))
    }

    /// As in Go, the sum has the notation of the first amount, unless that is zero.
    pub fn plus(&self, other: &Self) -> Self {
        let (Some(first), Some(second)) = (parse(&self.0), parse(&other.0)) else { return self.clone() };
        let notation = if first.nanos == 0 { second.notation } else { first.notation };
        Self(spell(first.nanos.saturating_add(second.nanos), notation))
    }
}

fn parse(text: &str) -> Option<Parsed> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as u32);
    let (factor, exponent, notation) = match (position(&DECIMAL), position(&BINARY)) {
        (Some(at), _) => (1, i64::from(at) * 3 - 9, Notation::Decimal),
        (_, Some(at)) => (1024u128.pow(at), 0, Notation::Binary),
        _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(), Notation::Exponent),
    };
    let shift = exponent + 9 - i64::try_from(fraction.len()).ok()?;
    let scaled = digits.checked_mul(factor)?;
    let power = 10u128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    let nanos = if shift < 0 { scaled.div_ceil(power) } else { scaled.checked_mul(power)? };
    let whole = whole.trim_start_matches('0');
    if notation == Notation::Binary {
        let is_short = whole.len() + 3 * factor.ilog(1024) as usize <= 14;
        let looks_canonical = is_short && fraction.is_empty() && !digits.is_multiple_of(8);
        return Some(Parsed { nanos: nanos.min(i64::MAX as u128 * NANOS), notation, looks_canonical });
    }
    let is_short = !whole.is_empty() && whole.len() + fraction.len() <= 18;
    let looks_canonical = is_short && shift >= 0 && shift % 3 == 0 && !digits.is_multiple_of(1000);
    Some(Parsed { nanos, notation, looks_canonical })
}

/// Writes an amount with the largest suffix that leaves a whole number.
fn spell(nanos: u128, notation: Notation) -> String {
    let reduce = |mut number: u128, base: u128, most: usize| {
        let mut steps = 0;
        while number.is_multiple_of(base) && steps < most {
            number /= base;
            steps += 1;
        }
        (number, steps)
    };
    if nanos == 0 {
        return "0".to_owned();
    }
    if notation == Notation::Binary && nanos.is_multiple_of(NANOS) && nanos >= 1024 * NANOS {
        let (number, steps) = reduce(nanos / NANOS, 1024, BINARY.len() - 1);
        return format!("{number}{}", BINARY[steps]);
    }
    let (number, steps) = reduce(nanos, 1000, DECIMAL.len() - 1);
    let exponent = steps as i32 * 3 - 9;
    if notation == Notation::Exponent && exponent != 0 {
        return format!("{number}e{exponent}");
    }
    format!("{number}{}", DECIMAL[steps])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_notation_has_one_spelling() {
        let spelled = ["2048Mi", "0.25", "1.5Ki", "0.5Ki", "3000", "12e2", "0Gi"]
            .map(|text| Quantity::try_from(Value::from(text)).unwrap().0);
        assert_eq!(spelled, ["2Gi", "250m", "1536", "512", "3k", "1200", "0"]);
        for text in ["", "Gi", "-1", "1 Gi", "1GB", "1.2.3", "1e999"] {
            assert!(Quantity::try_from(Value::from(text)).is_err(), "{text}");
        }
    }

    /// Any other spelling of a reserved amount would change the pool's hash, and replace its nodes.
    #[test]
    fn what_go_takes_for_canonical_is_kept_as_it_is() {
        let spelled = |text| Quantity::try_from(Value::from(text)).unwrap().0;
        for text in ["1.125", "1.125G", "+1", "01Gi", "73e+6", "400E-3", "1024.m"] {
            assert_eq!(spelled(text), text);
        }
        let respelled = ["0.125", "1.25G", "1.000G", "+8Gi", "1.953125Ki", "45Ei"].map(spelled);
        assert_eq!(respelled, ["125m", "1250M", "1G", "8Gi", "2000", "9223372036854775807"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn spelling_keeps_the_amount(text in r"[0-9]{1,7}(\.[0-9]{0,4})?(m|k|G|Ki|Gi|e-?[0-9])?") {
            let spelled = Quantity::try_from(Value::from(text.as_str())).unwrap();
            prop_assert_eq!(parse(&spelled.0).unwrap().nanos, parse(&text).unwrap().nanos);
        }

        #[test]
        fn no_text_panics(text in r"[-+0-9.eEKi]{0,45}") {
            prop_assert_eq!(Quantity::try_from(Value::from(text.as_str())).is_ok(), parse(&text).is_some());
        }
    }
}
