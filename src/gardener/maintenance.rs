//! A Shoot's daily maintenance window.

use jiff::{Timestamp, fmt::strtime};

const DAY: i64 = 86_400;
/// Gardener starts nothing this close to the end.
const MARGIN: i64 = 15 * 60;

/// The times look like `220000+0100`. As in Gardener, a window that cannot be read is always open.
pub fn is_open(begin: &str, end: &str, now: Timestamp) -> bool {
    let Some((begin, end)) = seconds(begin).zip(seconds(end)) else { return true };
    (now.as_second() - begin).rem_euclid(DAY) <= (end - MARGIN - begin).rem_euclid(DAY)
}

/// The seconds from midnight in UTC to this time of day.
pub fn seconds(time: &str) -> Option<i64> {
    Some(strtime::parse("%F %H%M%S%z", format!("1970-01-01 {time}")).ok()?.to_timestamp().ok()?.as_second())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn it_closes_a_quarter_early_and_may_span_midnight() {
        let open = |time| is_open("003000+0100", "020000+0100", format!("2026-03-01T{time}Z").parse().unwrap());
        assert_eq!(
            ["23:29:59", "23:30:00", "00:00:00", "00:45:00", "00:45:01"].map(open),
            [false, true, true, true, false]
        );
        assert!(is_open("", "", Timestamp::UNIX_EPOCH) && is_open("250000+0000", "260000+0000", Timestamp::UNIX_EPOCH));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_window_is_open_for_its_length_in_any_zone(hour in 0..24i64, hours in 1..7i64, zone in -11..12i64) {
            let [begin, end] = [hour, (hour + hours) % 24].map(|hour| format!("{hour:02}0000{zone:+03}00"));
            let quarters = (0..96).map(|quarter| Timestamp::from_second(quarter * 900).unwrap());
            prop_assert_eq!(quarters.filter(|now| is_open(&begin, &end, *now)).count() as i64, hours * 4);
        }
    }
}
