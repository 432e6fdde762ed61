//! The size of a memory budget, as a setting or a flag states it.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de::Error};

const MIB: usize = 1 << 20;
/// Less would leave too little beside the program itself.
const SMALLEST_MIB: usize = 256;
const LARGEST_MIB: usize = 1 << 20;
const EXPECTED: &str = "must be a size such as 512Mi or 2Gi, from 256Mi to 1024Gi";

/// The most resident memory that a process may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetSize {
    mib: usize,
}

impl BudgetSize {
    pub fn bytes(self) -> usize {
        self.mib.saturating_mul(MIB)
    }
}

impl Default for BudgetSize {
    fn default() -> Self {
        Self { mib: 512 }
    }
}

/// In the notation of a pod's memory limit.
impl FromStr for BudgetSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, mib_per_unit) = match (text.strip_suffix("Mi"), text.strip_suffix("Gi")) {
            (Some(number), _) => (number, 1),
            (_, Some(number)) => (number, 1024),
            _ => return Err(EXPECTED),
        };
        let mib = number.parse::<usize>().map_err(|_| EXPECTED)?.saturating_mul(mib_per_unit);
        if (SMALLEST_MIB..=LARGEST_MIB).contains(&mib) { Ok(Self { mib }) } else { Err(EXPECTED) }
    }
}

impl fmt::Display for BudgetSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Mi", self.mib)
    }
}

impl<'de> Deserialize<'de> for BudgetSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).map_err(|_| D::Error::custom(EXPECTED))?;
        text.parse().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_size_needs_a_unit_and_must_be_in_range() {
        assert_eq!("2Gi".parse().map(BudgetSize::bytes), Ok(2 << 30));
        for wrong in ["", "512", "512M", "Mi", "-1Gi", "0.5Gi", "255Mi", "1025Gi", "18446744073709551615Gi"] {
            assert_eq!(wrong.parse::<BudgetSize>(), Err(EXPECTED), "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_size_reads_what_it_prints(text in "[0-9]{0,5}(Mi|Gi|\\PC)") {
            if let Ok(size) = text.parse::<BudgetSize>() {
                prop_assert_eq!(size.to_string().parse(), Ok(size));
            }
        }
    }
}
