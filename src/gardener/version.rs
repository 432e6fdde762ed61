//! Versions of Kubernetes and Gardener, of which only the major and minor numbers ever matter.

use std::{fmt, str::FromStr};

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Version(pub u32, pub u32);

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut numbers = text.trim_start_matches('v').split(['.', '-', '+']).map(str::parse);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(major)), Some(Ok(minor))) => Ok(Self(major, minor)),
            _ => Err(format!("{text:?} is not a version such as v1.34.2")),
        }
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_first_two_numbers_count(v in "v?", major: u32, minor: u32, rest in r"(\.[0-9])?(-rc\.1)?(\+a)?") {
            prop_assert_eq!(format!("{v}{major}.{minor}{rest}").parse(), Ok(Version(major, minor)));
            let cut_short = format!("{v}{major}");
            prop_assert!(cut_short.parse::<Version>().is_err());
        }
    }
}
