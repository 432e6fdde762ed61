//! Patterns for the name of a floating subnet: a glob, or after `~` a regular expression; a `!`
//! in front negates. The whole name must match.

use regex::{Regex, RegexBuilder};

pub struct Pattern {
    /// `None` for the empty pattern, which takes every subnet, even one with no name.
    expression: Option<Regex>,
    negated: bool,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Ok(Self { expression: None, negated: false });
        }
        let (negated, rest) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let source = rest.strip_prefix('~').map_or_else(|| glob_to_regex(rest), str::to_owned);
        // The last line of the library's message is the cause; those before it draw the pattern.
        let cause = |error: regex::Error| error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        let expression = RegexBuilder::new(&source).size_limit(1 << 20).build().map_err(cause)?;
        Ok(Self { expression: Some(expression), negated })
    }

    pub fn matches(&self, name: &str) -> bool {
        let Some(expression) = &self.expression else { return true };
        // Not the same as anchoring it: as in the Go extension, `a|ab` does not match `ab`.
        let whole = expression.find(name).is_some_and(|found| found.as_str() == name);
        !name.is_empty() && whole != self.negated
    }
}

fn glob_to_regex(glob: &str) -> String {
    let (mut source, mut in_braces, mut in_brackets) = (String::from("^"), false, false);
    for c in glob.chars() {
        match c {
            '*' if !in_brackets => source.push_str("[^/]*"),
            '?' if !in_brackets => source.push('.'),
            '[' | ']' => {
                in_brackets = c == '[';
                source.push(c);
            }
            '-' if in_brackets => source.push(c),
            '{' | '}' => {
                in_braces = c == '{';
                source.push(if in_braces { '(' } else { ')' });
            }
            ',' if in_braces => source.push('|'),
            _ => source.push_str(&regex::escape(c.encode_utf8(&mut [0; 4]))),
        }
    }
    source + "$"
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
        fn negation_inverts_any_pattern(text in r"~?[ab*?\[\]{},|]{1,5}", name in "[ab]{1,3}") {
            let matches = |text: &str| Pattern::new(text).ok().map(|pattern| pattern.matches(&name));
            prop_assert_eq!(matches(&text), matches(&format!("!{text}")).map(|negated| !negated));
        }
    }
}
