//! Times and durations on the wire.

use std::time::Duration;

use jiff::Timestamp;

const MAX_DELAY_SECONDS: f64 = 86_400.0;

pub fn to_wire(time: Timestamp) -> pbjson_types::Timestamp {
    pbjson_types::Timestamp { seconds: time.as_second(), nanos: time.subsec_nanosecond() }
}

/// `None` if the time is out of range.
pub fn from_wire(time: pbjson_types::Timestamp) -> Option<Timestamp> {
    Timestamp::new(time.seconds, time.nanos).ok()
}

/// An absent or negative delay is none, and no delay is longer than a day.
pub fn delay(duration: Option<pbjson_types::Duration>) -> Duration {
    let seconds = duration.map_or(0.0, |d| d.seconds as f64 + f64::from(d.nanos) / 1e9);
    Duration::from_secs_f64(seconds.clamp(0.0, MAX_DELAY_SECONDS))
}

/// The nanoseconds of a duration as Go reads it, such as `1h30m` or `-.5s`.
pub fn go_duration(text: &str) -> Option<i64> {
    const UNITS: [(&str, i128); 8] = [
        ("ns", 1),
        ("us", 1000),
        ("µs", 1000),
        ("μs", 1000),
        ("ms", 1_000_000),
        ("s", 1_000_000_000),
        ("m", 60_000_000_000),
        ("h", 3_600_000_000_000),
    ];
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos = 0i128;
    if rest == "0" {
        return Some(0);
    }
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = format!("{whole}{fraction}").parse::<i128>().ok()?;
        let (_, nanos_per_unit) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let divisor = 10i128.checked_pow(fraction.len().try_into().ok()?)?;
        nanos = nanos.checked_add(digits.checked_mul(*nanos_per_unit)? / divisor)?;
        if after.is_empty() {
            return (sign * nanos).try_into().ok();
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_duration_is_read_as_go_reads_it() {
        let seconds = ["0", "-0", ".5h", "1.5h30m", "+1.s", "-1m", "2000ms"]
            .map(|text| go_duration(text).unwrap() / 1_000_000_000);
        assert_eq!(seconds, [0, 0, 1800, 7200, 1, -60, 2]);
        let refused = ["", "-", "6", "1h5", "1d", ".s", "1..5s", "h", "1h 5m", "1h-5m", "PT1H", "3000000h"];
        assert!(refused.iter().all(|text| go_duration(text).is_none()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn durations_in_a_row_add_up(a in "[0-9]{1,5}(\\.[0-9]{0,9})?(ns|µs|ms|s|m|h)", b in "[0-9.µsmh]{1,40}") {
            let first = go_duration(&a).unwrap();
            let both = go_duration(&format!("{a}{b}"));
            if b != "0" && let Some(second) = go_duration(&b) {
                prop_assert_eq!(both, first.checked_add(second));
            }
        }
    }
}
