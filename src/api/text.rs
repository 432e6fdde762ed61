//! Text from outside, made safe for a status, a log line or a terminal, or cut down to a hash.

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_STANDARD};

/// One line of at most `limit` characters, with control characters written as escapes.
pub fn printable(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for c in text.chars().take(limit.saturating_add(1)) {
        // Line separators and direction overrides can disguise text as well as an escape sequence can.
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    if line.chars().count() <= limit {
        return line;
    }
    line.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// An error with its causes, leaving out those that an outer message has already quoted.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Decodes base64 as Go does, which skips line breaks.
pub fn from_base64(text: &str) -> Option<Vec<u8>> {
    // Line breaks are rare, and removing them copies the whole text.
    BASE64_STANDARD.decode(text).or_else(|_| BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""))).ok()
}

pub fn sha256(text: &str) -> String {
    sha256_of_bytes(text.as_bytes())
}

pub fn sha256_of_bytes(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn escapes_stay_text() {
        assert_eq!(printable("a\x1b[2J\nb ü", 99), "a\\u{1b}[2J\\nb ü");
        assert_eq!(printable("abcdef", 4), "abc…");
        assert_eq!(printable("abcd", 4), "abcd");
    }

    #[test]
    fn base64_may_be_wrapped() {
        assert_eq!([from_base64("YW\r\nJj\n"), from_base64("YW Jj")], [Some(b"abc".to_vec()), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_becomes_one_short_line(text in any::<Vec<char>>(), limit in 1usize..40) {
            let line = printable(&String::from_iter(text), limit);
            prop_assert!(line.chars().count() <= limit && !line.chars().any(char::is_control));
        }
    }
}
