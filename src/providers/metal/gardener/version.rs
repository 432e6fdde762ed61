//! Versions of images and of the firewall's controller, read as leniently as Go reads them.

use semver::Version;

/// Allows a leading `v`, leading zeros, and a missing minor or patch number.
pub fn parse(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut numbers: Vec<u64> = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    numbers.resize(numbers.len().max(3), 0);
    let [major, minor, patch] = numbers[..] else { return None };
    format!("{major}.{minor}.{patch}{suffix}").parse().ok()
}

/// Whether two images, such as `firewall-ubuntu-3.0.20240201`, are of one OS, major and minor
/// version. `None` if either has no version.
pub fn is_same_release(a: &str, b: &str) -> Option<bool> {
    let release = |image| {
        let (os, version) = str::rsplit_once(image, '-')?;
        parse(version).map(|version| (os, version.major, version.minor))
    };
    Some(release(a)? == release(b)?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn versions_compare_by_number_and_images_by_release() {
        assert!(["v2", "2.3.9", "v2.3.10-rc.1", "v2.3.10", "02.4"].map(|text| parse(text).unwrap()).is_sorted());
        assert!(["", "v", "latest", "1.2.3.4", "1..2"].iter().all(|text| parse(text).is_none()));
        let same = |other| is_same_release("firewall-ubuntu-3.0.20240201", other);
        let others =
            ["firewall-ubuntu-3.0", "firewall-ubuntu-3.0.20240101", "firewall-ubuntu-3.1", "firewall-debian-3.0"];
        assert_eq!(others.map(same), [true, true, false, false].map(Some));
        assert_eq!(same("firewall"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_read_reads_the_same_when_written_in_full(text in "v?[0-9.]{0,6}(-[a0.]{0,3})?(\\+é?a)?") {
            if let Some(version) = parse(&text) {
                prop_assert_eq!(parse(&version.to_string()), Some(version));
            }
        }
    }
}
