//! The annotation in which a pass notes what the next one must know about the node-port rules.
//!
//! It is a list with commas, for example
//! `tcp 30000-32767 from 192.0.2.0/24, udp 30000-32767 from 192.0.2.0/24, sources 192.0.2.0/24`.

use std::fmt;

use ipnet::IpNet;
use itertools::Itertools;
use trowel_api::json::FieldError;
use trowel_kubermatic::annotation::ADOPTED_RULES;

use super::opening::{Opening, Source, Traffic};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleNote {
    /// The rules that are the cluster's own, though Kubermatic left no description on them.
    pub adopted: Vec<Opening>,
    /// The sources that the spec asked for. Empty if they were not noted.
    pub sources: Vec<IpNet>,
}

impl RuleNote {
    pub fn parse(text: &str) -> Result<Self, FieldError> {
        let mut note = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            if note.add(entry).is_none() {
                let cause = format!("{entry:?} is not a rule that Trowel has noted; remove the annotation");
                return Err(FieldError::new(format!("metadata.annotations.{ADOPTED_RULES}"), cause));
            }
        }
        Ok(note)
    }

    /// `None` if the entry cannot be read.
    fn add(&mut self, entry: &str) -> Option<()> {
        let words: Vec<&str> = entry.split_whitespace().collect();
        match words.as_slice() {
            ["sources", sources @ ..] if !sources.is_empty() => {
                for source in sources {
                    self.sources.push(source.parse().ok()?);
                }
            }
            [protocol, ports, "from", source] => {
                let ports = ports.parse().ok()?;
                let traffic = match *protocol {
                    "tcp" => Traffic::Tcp(ports),
                    "udp" => Traffic::Udp(ports),
                    _ => return None,
                };
                self.adopted.push(Opening(traffic, Source::Range(source.parse().ok()?)));
            }
            _ => return None,
        }
        Some(())
    }
}

impl fmt::Display for RuleNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut entries: Vec<String> = self.adopted.iter().map(Opening::to_string).collect();
        if !self.sources.is_empty() {
            entries.push(format!("sources {}", self.sources.iter().join(" ")));
        }
        f.write_str(&entries.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_note_reads_back_as_it_was_written(
            rules in prop::collection::vec("(tcp|udp) (80|1-9) from (10\\.[0-9]\\.0\\.0/16|::/0)", 0..4),
            sources in prop::collection::vec("sources( 0\\.0\\.0\\.0/0| fd00::/8){1,3}", 0..2),
        ) {
            let text = [rules, sources].concat().join(", ");
            prop_assert_eq!(RuleNote::parse(&text).unwrap().to_string(), text);
        }

        #[test]
        fn an_entry_that_is_neither_a_rule_nor_sources_is_refused(entry in "(tcp |sources )?[a-z0-9/ -]{0,9}[a-z]") {
            let text = format!("tcp 80 from ::/0, {entry}");
            prop_assert!(RuleNote::parse(&text).is_err());
        }
    }
}
