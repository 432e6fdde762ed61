//! Patterns for the name of a floating subnet: a glob, or after `~` a regular expression; a `!`
//! in front negates. The whole name must match.
//!
//! A tenant chooses the pattern, so its length, its memory and its share of the processor are all limited.

mod syntax;

use std::sync::Arc;

use regex_lite::{Regex, RegexBuilder};
use tokio::sync::Semaphore;
use trowel_api::text::printable;
use trowel_cloud::{Error, Kind, Result};

use crate::client::{Object, Subnet};

/// The Go extension's admission webhook allows 255.
pub const MAX_CHARACTERS: usize = 4096;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// Neutron's limit on a name.
const MAX_NAME_CHARACTERS: usize = 255;
/// How much of the pattern, and how many of the subnets' names, an error quotes.
const MAX_QUOTED_LENGTH: usize = 300;
const MAX_QUOTED_NAMES: usize = 10;

/// All calls take turns on one thread, so that patterns can never keep more than one core busy.
static TURN: Semaphore = Semaphore::const_new(1);

/// A pattern's text, and who has written it.
pub struct FloatingSubnet {
    pub text: String,
    /// Whether the Shoot states it. Otherwise it is the CloudProfile's default.
    pub is_from_shoot: bool,
    /// Up to v1.52 the Go extension read it as a regular expression that matches any part of a name.
    pub may_have_old_syntax: bool,
}

impl FloatingSubnet {
    pub fn check_length(&self) -> Result<()> {
        match too_long(&self.text) {
            Some(fault) => Err(self.blame(format!("the floating subnet pattern {fault}"))),
            None => Ok(()),
        }
    }

    /// Returns the subnets that match, in order. It is an error if none does.
    pub async fn select(&self, subnets: Vec<Subnet>) -> Result<Vec<Subnet>> {
        let quoted = printable(&self.text, MAX_QUOTED_LENGTH);
        let wrong = |fault: String| self.blame(format!("the floating subnet pattern {quoted:?} {fault}"));
        let mut matched = matching(self.text.clone(), &subnets).await?;
        if self.may_have_old_syntax && !matched.as_ref().is_ok_and(|found| !found.is_empty()) {
            matched = matching(format!("~.*(?:{}).*", self.text), &subnets).await?.or(matched);
        }
        let matched = matched.map_err(|cause| wrong(format!("is not valid: {cause}")))?;
        if subnets.is_empty() {
            return Err(wrong("matches nothing: the credentials see no subnet of the pool that takes routers".into()));
        }
        if matched.is_empty() {
            let some_names: Vec<&str> = subnets.iter().take(MAX_QUOTED_NAMES).map(Subnet::name).collect();
            return Err(wrong(format!("matches none of {some_names:?}")));
        }
        Ok(matched)
    }

    fn blame(&self, fault: String) -> Error {
        if self.is_from_shoot {
            Kind::Configuration.because(fault).check("spec.providerConfig.floatingPoolSubnetName")
        } else {
            Kind::Platform.because(fault).advice("check the CloudProfile's defaultFloatingSubnet")
        }
    }
}

/// The inner error says why the pattern is not valid.
async fn matching(text: String, subnets: &[Subnet]) -> Result<Result<Vec<Subnet>, String>> {
    let pattern = match in_turn(move || Pattern::new(&text)).await? {
        Ok(pattern) => Arc::new(pattern),
        Err(cause) => return Ok(Err(cause)),
    };
    let mut matched = Vec::new();
    for subnet in subnets {
        let pattern = pattern.clone();
        let subnet = subnet.clone();
        matched.extend(in_turn(move || pattern.matches(subnet.name()).then_some(subnet)).await?);
    }
    Ok(Ok(matched))
}

/// Runs `work` off the threads that serve calls.
async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let turn = TURN.acquire().await;
    let task = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    task.await.map_err(|error| Kind::Unavailable.because(format!("the pattern could not be tried: {error}")))
}

fn too_long(text: &str) -> Option<String> {
    let length = text.chars().count();
    (length > MAX_CHARACTERS).then(|| format!("has {length} characters, and the limit is {MAX_CHARACTERS}"))
}

pub struct Pattern {
    /// The empty pattern has no expression. It matches every subnet, even one with no name.
    expression: Option<Regex>,
    negated: bool,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        if let Some(fault) = too_long(text) {
            return Err(format!("it {fault}"));
        }
        if text.is_empty() {
            return Ok(Self { expression: None, negated: false });
        }
        let negated = text.starts_with('!');
        let rest = text.strip_prefix('!').unwrap_or(text);
        let in_go_syntax = match rest.strip_prefix('~') {
            Some(expression) => expression.to_owned(),
            None => syntax::glob_to_go(rest),
        };
        let source = syntax::go_to_lite(&in_go_syntax)?;
        let expression = RegexBuilder::new(&source).size_limit(MAX_COMPILED_BYTES).build();
        Ok(Self { expression: Some(expression.map_err(|error| error.to_string())?), negated })
    }

    pub fn matches(&self, name: &str) -> bool {
        let Some(expression) = &self.expression else { return true };
        if name.is_empty() || name.chars().count() > MAX_NAME_CHARACTERS {
            return false;
        }
        // As in the Go extension, the first match must be the whole name. This is not the same as anchoring the
        // expression: `a|ab` does not match `ab`.
        let whole = expression.find(name).is_some_and(|found| found.as_str() == name);
        whole != self.negated
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matching(pattern: &str) -> Vec<&'static str> {
        let pattern = Pattern::new(pattern).unwrap();
        ["", "a-ext", "b-ext", "a-ext2", "x/a-ext", "a.ext"].into_iter().filter(|name| pattern.matches(name)).collect()
    }

    #[test]
    fn globs_expressions_and_negations_match_whole_names() {
        assert_eq!(matching("*-ext"), ["a-ext", "b-ext"]);
        assert_eq!(matching("a.ext"), ["a.ext"]);
        assert_eq!(matching("a?ext"), ["a-ext", "a.ext"]);
        assert_eq!(matching("[b-c]-{int,ext}"), ["b-ext"]);
        assert_eq!(matching("~.*a-ext"), ["a-ext", "x/a-ext"]);
        assert_eq!(matching("~a-ext|a-ext2"), ["a-ext"]);
        assert_eq!(matching("!~.*-ext"), ["a-ext2", "a.ext"]);
        assert!(matching("~ext").is_empty());
        assert_eq!(matching("").len(), 6);
    }

    #[test]
    fn a_bad_or_huge_pattern_is_an_error() {
        assert_eq!(Pattern::new("~[").err().unwrap(), "unclosed character class");
        assert!(Pattern::new("{a").is_err());
        assert!(Pattern::new("~((a{999}){999}){999}").is_err());
        assert!(Pattern::new(&format!("~{}", r"\pL".repeat(1000))).err().unwrap().contains("too many"));
        assert!(Pattern::new(&"a".repeat(MAX_CHARACTERS + 1)).err().unwrap().contains("the limit is 4096"));
    }

    #[test]
    fn what_go_reads_is_read_alike() {
        let cases = [
            (r"~\w{1,255}-\d", "ext-1", "ext-\u{661}"),
            (r"~(?i)[\s\S]EXT", "aext", "ext"),
            (r"~\Qa.b\E+", "a.bb", "axb"),
            (r"~(?P<zone>a|b)-{x}", "a-{x}", "a-x"),
            (r"~[]a[&&]+\<", "]a[&<", "b<"),
            (r"~[[:alpha:]\x{2d}]+", "a-b", "a_b"),
            (r"~\pL+[\p{Greek}\d]\p{^L}", "öffentlichα-", "öffentlichαb"),
            ("**/ext", "eu/west/ext", "eu/ext2"),
            ("eu/**", "eu/west/ext", "us/ext"),
            ("a}{{", "a}{", "a"),
        ];
        for (text, matching, other) in cases {
            let pattern = Pattern::new(text).unwrap();
            assert!(pattern.matches(matching) && !pattern.matches(other), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_without_wildcards_matches_only_itself(name in r"[a-b.+()|^$\\ é/-]{1,6}", other in "[a-b.]{1,6}") {
            let pattern = Pattern::new(&name).unwrap();
            prop_assert!(pattern.matches(&name));
            prop_assert_eq!(pattern.matches(&other), name == other);
        }

        #[test]
        fn no_group_of_any_expression_captures(text in r"~([\\()?P<>\[\]:^{},1pQEé]|\(\?P<a>){0,10}") {
            if let Ok(Pattern { expression: Some(expression), .. }) = Pattern::new(&text) {
                prop_assert_eq!(expression.captures_len(), 1);
            }
        }

        #[test]
        fn negation_inverts_any_pattern(text in r"~?[ab*?\[\]{},|]{1,5}", name in "[ab]{1,3}") {
            let matches = |text: &str| Pattern::new(text).ok().map(|pattern| pattern.matches(&name));
            prop_assert_eq!(matches(&text), matches(&format!("!{text}")).map(|negated| !negated));
        }
    }
}
