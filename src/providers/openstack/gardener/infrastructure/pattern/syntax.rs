//! Translates globs and Go's regular expressions to the syntax of `regex-lite`.
//!
//! That library takes time and memory in proportion to the expression's length. The full `regex` does not: it
//! spends milliseconds on each `(?i)[\s\S]`. As in Go, its `\d`, `\s` and `\w` are ASCII.

use regex_syntax::hir::{Class, HirKind};

/// Each Unicode class such as `\pL` is spelled out in some kilobytes.
const MAX_TRANSLATED_BYTES: usize = 128 << 10;
/// What `**/` stands for in the Go extension's glob library.
const DIRECTORIES: &str = r"(?:[.{}\w\- ]+/)*";

/// Translates a glob to a regular expression in Go's syntax.
pub fn glob_to_go(glob: &str) -> String {
    let mut source = String::from("^");
    let mut in_braces = false;
    let mut in_brackets = false;
    let mut rest = glob;
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        match character {
            '/' if rest == "/**" => {
                source.push_str("/.*");
                length = rest.len();
            }
            '*' if rest.starts_with("**/") => {
                source.push_str(DIRECTORIES);
                length = 3;
            }
            '*' if !in_brackets => source.push_str("[^/]*"),
            '?' if !in_brackets => source.push('.'),
            '[' | ']' => {
                in_brackets = character == '[';
                source.push(character);
            }
            '-' if in_brackets => source.push('-'),
            '{' if rest.starts_with("{{") => {
                source.push_str(&literal('{'));
                length = 2;
            }
            '{' => {
                in_braces = true;
                source.push('(');
            }
            '}' if in_braces => {
                in_braces = false;
                source.push(')');
            }
            ',' if in_braces => source.push('|'),
            _ => source.push_str(&literal(character)),
        }
        rest = &rest[length..];
    }
    source + "$"
}

pub fn go_to_lite(expression: &str) -> Result<String, String> {
    let mut translated = String::new();
    let mut rest = expression;
    while !rest.is_empty() {
        rest = match rest.strip_prefix('[') {
            Some(members) => class(members, &mut translated)?,
            None => token(rest, &mut translated)?,
        };
    }
    Ok(translated)
}

/// Translates the start of `text`, and returns the rest. So do the next two functions.
fn token<'a>(text: &'a str, translated: &mut String) -> Result<&'a str, String> {
    if let Some(quoted) = text.strip_prefix(r"\Q") {
        let (quoted, rest) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
        translated.extend(quoted.chars().map(literal));
        return Ok(rest);
    }
    // No group captures, since each that does would multiply the memory that a match takes.
    let named_group = text.strip_prefix("(?P<").or(text.strip_prefix("(?<"));
    let after_name = named_group.and_then(|group| Some(group.split_once('>')?.1));
    if let Some(rest) = after_name.or(text.strip_prefix('(').filter(|group| !group.starts_with('?'))) {
        translated.push_str("(?:");
        return Ok(rest);
    }
    let (character, rest) = first_character(text)?;
    match character {
        '\\' => return escape(rest, false, translated),
        '{' if !is_repetition(rest) => translated.push_str(&literal('{')),
        _ => translated.push(character),
    }
    Ok(rest)
}

/// `text` follows the opening bracket.
fn class<'a>(text: &'a str, translated: &mut String) -> Result<&'a str, String> {
    translated.push_str(if text.starts_with('^') { "[^" } else { "[" });
    let members = text.strip_prefix('^').unwrap_or(text);
    let mut rest = members;
    loop {
        let is_first = rest.len() == members.len();
        if rest.starts_with("[:")
            && let Some(end) = rest.find(":]")
        {
            let (named_class, after) = rest.split_at(end + 2);
            translated.push_str(named_class);
            rest = after;
            continue;
        }
        let (character, after) = first_character(rest).map_err(|_| "unclosed character class")?;
        rest = after;
        match character {
            ']' if !is_first => {
                translated.push(']');
                return Ok(rest);
            }
            '\\' => rest = escape(rest, true, translated)?,
            // Go has neither nested classes nor operators in them.
            '[' | ']' | '&' | '~' => translated.push_str(&literal(character)),
            _ => translated.push(character),
        }
    }
}

/// `text` follows the backslash.
fn escape<'a>(text: &'a str, in_class: bool, translated: &mut String) -> Result<&'a str, String> {
    let (letter, rest) = first_character(text)?;
    let (argument, rest) = match letter {
        'x' | 'p' | 'P' if rest.starts_with('{') => rest.split_at(rest.find('}').ok_or("unclosed brace")? + 1),
        'p' | 'P' => rest.split_at(first_character(rest)?.0.len_utf8()),
        _ => ("", rest),
    };
    match letter {
        'p' | 'P' if in_class => translated.push_str(&unicode_class(letter, argument)?),
        'p' | 'P' => translated.push_str(&format!("[{}]", unicode_class(letter, argument)?)),
        _ if letter.is_ascii_alphanumeric() => translated.push_str(&format!("\\{letter}{argument}")),
        _ => translated.push_str(&literal(letter)),
    }
    if translated.len() > MAX_TRANSLATED_BYTES {
        return Err("it has too many Unicode classes".to_owned());
    }
    Ok(rest)
}

/// Spells out the members of a Unicode class as ranges.
fn unicode_class(letter: char, name: &str) -> Result<String, String> {
    let spelled = match name.strip_prefix("{^") {
        Some(negated) => format!("[^\\{letter}{{{negated}]"),
        None => format!("\\{letter}{name}"),
    };
    let parsed = regex_syntax::parse(&spelled).ok();
    let Some(HirKind::Class(Class::Unicode(class))) = parsed.as_ref().map(|parsed| parsed.kind()) else {
        return Err(format!("unknown Unicode class {name}"));
    };
    Ok(class.iter().map(|range| format!("{}-{}", literal(range.start()), literal(range.end()))).collect())
}

/// Whether `text`, after an opening brace, is like `2}`, `2,}` or `2,5}`. To Go any other brace is a character.
fn is_repetition(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let after_minimum = text.trim_start_matches(is_digit);
    let after_maximum = after_minimum.strip_prefix(',').unwrap_or(after_minimum).trim_start_matches(is_digit);
    text.starts_with(is_digit) && after_maximum.starts_with('}')
}

fn first_character(text: &str) -> Result<(char, &str), String> {
    let mut characters = text.chars();
    let first = characters.next().ok_or("it ends in the middle of an escape")?;
    Ok((first, characters.as_str()))
}

/// Escapes a character so that it means itself in both syntaxes, inside a class or not.
fn literal(character: char) -> String {
    if character.is_ascii() && !character.is_ascii_alphanumeric() {
        format!("\\x{:02x}", u32::from(character))
    } else {
        character.to_string()
    }
}
