//! Parses YAML, and words its errors for the person who typed it. A file may hold a password, so no error quotes a value.

use anyhow::anyhow;
use serde_json::Value;
use serde_saphyr::{
    DefaultMessageFormatter, Error, ExternalMessageSource, MessageFormatter, Spanned, granit_parser::ErrorKind,
};
use trowel_api::json::MAX_DEPTH;

const NEEDS_QUOTES: &str = "a value that begins with !, * or & must be in quotes, unless it is a YAML anchor or alias";

pub fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        with_snippet: false,
        // Otherwise a user called `no` or a password `0123` would not be text.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        reject_unsupported_tags: true,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: 100_000,
            max_nodes: 2_000_000,
            max_events: 4_000_000,
        },
    }
}

/// Each document with the line on which it begins. `name` is the file's.
pub fn documents(name: &str, text: &str) -> anyhow::Result<Vec<(u64, Value)>> {
    match serde_saphyr::from_multiple_with_options::<Spanned<Value>>(text, options()) {
        Ok(documents) => Ok(documents.into_iter().map(|document| (document.defined.line(), document.value)).collect()),
        Err(error) => {
            let place = error.location().map(|at| format!(":{}:{}", at.line(), at.column())).unwrap_or_default();
            Err(pasted_text_mistake(name, text).unwrap_or_else(|| anyhow!("{name}{place}: {}", cause(&error))))
        }
    }
}

/// What comes along from a web page or a chat. The parser stumbles over it only later, or in words that hide it.
fn pasted_text_mistake(name: &str, text: &str) -> Option<anyhow::Error> {
    text.lines().zip(1..).find_map(|(line, number)| {
        let cause = if line.starts_with("```") {
            "this line is Markdown's; remove it"
        } else if line.trim_start_matches([' ', '-']).starts_with('\u{a0}') || line.contains(":\u{a0}") {
            "this line has a no-break space; type a plain one in its place"
        } else {
            return None;
        };
        Some(anyhow!("{name}:{number}: {cause}"))
    })
}

fn cause(error: &Error) -> String {
    if error.budget_breach().is_some() {
        return format!("too large, or nested more than {MAX_DEPTH} levels deep");
    }
    match error {
        Error::AliasError { error, .. } => cause(error),
        Error::DuplicateMappingKey { key: Some(key), .. } => format!("duplicate mapping key: {key}"),
        Error::DuplicateMappingKey { .. } => "duplicate mapping key".to_owned(),
        Error::NonFiniteFloat { .. } => "a value that reads as an infinite number must be in quotes".to_owned(),
        // The parser's own words would quote an unquoted password that begins with one of these signs.
        Error::UnknownAnchor { .. }
        | Error::UnsupportedTag { .. }
        | Error::TaggedScalarCannotDeserializeIntoString { .. } => NEEDS_QUOTES.to_owned(),
        Error::ExternalMessage { source, .. } if let ExternalMessageSource::Parser(error) = &**source => {
            syntax_cause(error.kind())
        }
        _ => DefaultMessageFormatter.format_message(error).into_owned(),
    }
}

fn syntax_cause(kind: &ErrorKind) -> String {
    match kind {
        // UTF-16 without a byte order mark is full of these.
        ErrorKind::UnexpectedCharacter { character: '\0' } => "not UTF-8 text; save the file as UTF-8".to_owned(),
        ErrorKind::UnknownAnchor
        | ErrorKind::MissingAnchorOrAliasName
        | ErrorKind::UndeclaredTagHandle
        | ErrorKind::InvalidTagTerminator
        | ErrorKind::InvalidTagEscape
        | ErrorKind::MissingTagUri
        | ErrorKind::UnclosedVerbatimTag => NEEDS_QUOTES.to_owned(),
        other => other.to_string(),
    }
}
