//! Times and durations on the wire.

use std::time::Duration;

use jiff::Timestamp;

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
    Duration::from_secs_f64(seconds.clamp(0.0, 86_400.0))
}
