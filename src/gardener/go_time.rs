//! Times and durations as Go prints them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const NANOS_PER_MINUTE: i64 = 60_000_000_000;

/// A duration in Go's spelling, such as `1h30m0s`. It is checked because a single malformed duration would stop MCM
/// from listing any object of that kind.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct GoDuration(String);

impl TryFrom<String> for GoDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let nanos = trowel_api::time::go_duration(&text)
            .filter(|nanos| *nanos >= 0)
            .ok_or_else(|| format!("{text:?} is not a duration such as 10m"))?;
        let in_units = |nanos: i64, digits: u32, unit: &str| {
            let size = 10i64.pow(digits);
            let width = digits as usize;
            let number = format!("{}.{:0width$}", nanos / size, nanos % size);
            format!("{}{unit}", number.trim_end_matches('0').trim_end_matches('.'))
        };
        let minutes = nanos / NANOS_PER_MINUTE;
        let seconds = in_units(nanos % NANOS_PER_MINUTE, 9, "s");
        Ok(Self(match (nanos, minutes) {
            (1..1_000, _) => format!("{nanos}ns"),
            (1_000..1_000_000, _) => in_units(nanos, 3, "µs"),
            (1_000_000..1_000_000_000, _) => in_units(nanos, 6, "ms"),
            (_, 0) => seconds,
            (_, 1..60) => format!("{minutes}m{seconds}"),
            _ => format!("{}h{}m{seconds}", minutes / 60, minutes % 60),
        }))
    }
}

/// Go prints its process's zone, and Gardener's images have none but UTC.
pub fn go_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S%.f +0000 UTC").to_string()
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_are_spelled_as_go_does() {
        let spelled = ["0", "90m", "2h", "10m0s", "1.5s", "100s", "250ms"]
            .map(|text| GoDuration::try_from(text.to_owned()).unwrap().0);
        assert_eq!(spelled, ["0s", "1h30m0s", "2h0m0s", "10m0s", "1.5s", "1m40s", "250ms"]);
        assert!(["", "10", "soon", "-1s", "1d"].iter().all(|text| GoDuration::try_from(text.to_string()).is_err()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn spelling_keeps_the_length(number in 0..1_000_000i64, zeros in 0..12u32) {
            let duration = SignedDuration::from_nanos(number * 10i64.pow(zeros));
            let spelled = GoDuration::try_from(format!("{}ns", duration.as_nanos())).unwrap().0;
            prop_assert_eq!(spelled.parse::<SignedDuration>().unwrap(), duration);
        }
    }
}
