//! A zone's share of a pool.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One of a pool's zones, in the order of `zones`. A pool that is not split by zone counts as having one.
#[derive(Clone, Copy, Debug)]
pub struct Zone {
    pub index: u32,
    /// How many zones the pool has.
    pub of: u32,
}

/// `maxSurge` or `maxUnavailable`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Allowance {
    Count(u32),
    Percent(u32),
}

impl Zone {
    /// This zone's part of `total`. The first zones get the remainder.
    pub fn share(self, total: u32) -> u32 {
        total / self.of + u32::from(self.index < total % self.of)
    }

    /// A percentage is of `total`, and is weighted where the zones' shares of that differ.
    pub fn allowance(self, allowance: Allowance, total: u32) -> Allowance {
        match allowance {
            Allowance::Count(count) => Allowance::Count(self.share(count)),
            Allowance::Percent(_) if total.is_multiple_of(self.of) => allowance,
            Allowance::Percent(percent) => {
                // This uses doubles, in the same order as Gardener, because exact arithmetic would round differently.
                let weight = 100.0 / (f64::from(total) / f64::from(self.of)) * f64::from(self.share(total));
                Allowance::Percent((weight * f64::from(percent) / 100.0).ceil() as u32)
            }
        }
    }
}

impl TryFrom<Value> for Allowance {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let count = value.as_u64().and_then(|count| i32::try_from(count).ok()).map(|count| Self::Count(count as u32));
        let percent =
            || value.as_str()?.strip_suffix('%')?.parse::<u16>().ok().map(|percent| Self::Percent(percent.into()));
        count
            .or_else(percent)
            .ok_or_else(|| format!("{value} is neither a count such as 1 nor a percentage such as \"25%\""))
    }
}

impl From<Allowance> for Value {
    fn from(allowance: Allowance) -> Self {
        match allowance {
            Allowance::Count(count) => count.into(),
            Allowance::Percent(percent) => format!("{percent}%").into(),
        }
    }
}

/// The leading digits. Gardener ignores the unit, and so must we: `1Ti` is a disk of 1 GB.
pub fn disk_size(size: &str) -> Option<u32> {
    size.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn shares_add_up_and_differ_by_at_most_one(total in 0..10_000u32, of in 1..9u32) {
            let shares: Vec<_> = (0..of).map(|index| Zone { index, of }.share(total)).collect();
            prop_assert_eq!(shares.iter().sum::<u32>(), total);
            prop_assert!(shares.is_sorted_by(|a, b| a >= b) && shares[0] - shares[shares.len() - 1] <= 1);
        }

        #[test]
        fn a_larger_minimum_never_passes_the_maximum(minimum in 0..99u32, more in 0..99u32, index in 0..5u32) {
            let zone = Zone { index, of: 5 };
            prop_assert!(zone.share(minimum) <= zone.share(minimum + more));
        }

        #[test]
        fn only_digits_and_a_percent_sign_are_a_percentage(text in "[-0-9.% ]{0,4}") {
            let is_one = text.len() > 1 && text.strip_suffix('%').is_some_and(|n| n.bytes().all(|c| c.is_ascii_digit()));
            prop_assert_eq!(Allowance::try_from(Value::from(text)).is_ok(), is_one);
        }
    }
}
