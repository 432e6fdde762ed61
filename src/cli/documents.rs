//! The one reader of files that people write: YAML or JSON, one document or many, as editors and
//! shells on any system save them. A file may hold a password, so no error quotes it.

use std::{fs::File, io::Read, path::Path, sync::Arc};

use anyhow::{Context, anyhow, bail, ensure};
use encoding_rs::UTF_8;
use serde_json::Value;
use serde_saphyr::Spanned;
use trowel_api::{MAX_MESSAGE_BYTES, json::MAX_DEPTH};

use super::lines;

#[derive(Clone)]
pub struct Document {
    /// The file and line where it begins. Empty if it is from no file.
    pub source: String,
    pub value: Value,
    /// The whole file.
    pub text: Arc<str>,
}

impl Document {
    /// The file and line of the field that the message names, or else of the document.
    pub fn locate(&self, message: &str) -> String {
        let found = self.source.rsplit_once(':').filter(|_| !message.is_empty()).and_then(|(name, start)| {
            Some(format!("{name}:{}", lines::of_field(&self.text, start.parse().ok()?, message)?))
        });
        found.unwrap_or(self.source.clone())
    }
}

pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// `-` is standard input.
pub fn read(path: &Path) -> anyhow::Result<Vec<Document>> {
    let name = name_of(path);
    let mut bytes = Vec::new();
    let file: Box<dyn Read> = match path == "-" {
        true => Box::new(std::io::stdin()),
        false => Box::new(File::open(path).with_context(|| name.clone())?),
    };
    file.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes).with_context(|| name.clone())?;
    ensure!(bytes.len() <= MAX_MESSAGE_BYTES, "{name}: larger than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20);
    parse(&name, &bytes)
}

pub fn parse(name: &str, bytes: &[u8]) -> anyhow::Result<Vec<Document>> {
    // Follows a byte order mark, which is how PowerShell's UTF-16 announces itself.
    let (text, _, damaged) = UTF_8.decode(bytes);
    if let Some(at) = text.find(['\u{fffd}', '\0']).filter(|at| damaged || text[*at..].starts_with('\0')) {
        bail!("{name}:{}: not UTF-8 text; save the file as UTF-8", line_at(&text, at));
    }
    // As YAML first, which refuses a repeated key. Only JSON allows objects one after another.
    let documents = yaml(name, &text).or_else(|error| json_stream(&text).ok_or(error))?;
    let documents = documents.into_iter().filter(|(_, value)| !value.is_null());
    let text = Arc::<str>::from(text);
    Ok(documents
        .map(|(line, value)| Document { source: format!("{name}:{line}"), value, text: text.clone() })
        .collect())
}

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

fn yaml(name: &str, text: &str) -> anyhow::Result<Vec<(u64, Value)>> {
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

fn cause(error: &serde_saphyr::Error) -> String {
    if error.budget_breach().is_some() {
        return format!("too large, or nested more than {MAX_DEPTH} levels deep");
    }
    let message = error.to_string();
    // An unquoted password that begins with `!`, `*` or `&` is what these messages would quote.
    if ["tag", "alias", "anchor"].iter().any(|word| message.contains(word)) && !message.starts_with("duplicate") {
        return "a value that begins with !, * or & must be in quotes, unless it is a YAML anchor or alias".to_owned();
    }
    if message.contains("finite") {
        return "a value that reads as an infinite number must be in quotes".to_owned();
    }
    let end = [" at line ", ", set DuplicateKeyPolicy"].iter().filter_map(|tail| message.find(tail)).min();
    message[..end.unwrap_or(message.len())].to_owned()
}

/// `None` unless the text is two or more JSON objects, as `jq` prints them.
fn json_stream(text: &str) -> Option<Vec<(u64, Value)>> {
    trowel_api::json::within_limits(text.as_bytes()).ok()?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        (line, counted) = (line + line_at(&text[counted..], start - counted) - 1, start);
        match stream.next() {
            Some(value) => documents.push((line, value.ok().filter(Value::is_object)?)),
            None => return Some(documents).filter(|documents| documents.len() > 1),
        }
    }
}

fn line_at(text: &str, offset: usize) -> u64 {
    text[..offset].matches('\n').count() as u64 + 1
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
        parse("f", bytes.as_ref()).unwrap().into_iter().map(|document| document.value).collect()
    }

    fn error(bytes: impl AsRef<[u8]>) -> String {
        parse("f", bytes.as_ref()).err().unwrap().to_string()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_documents() {
        let yaml = "# head\n---\na: |\n  é\n---\n# nothing\n---\nb: [1] # tail\n";
        let utf16: Vec<u8> = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms = [
            yaml.into(),
            yaml.replace('\n', "\r\n").into(),
            format!("\u{feff}{yaml}").into(),
            utf16,
            "{\n\t\"a\": \"\\u00e9\\n\"\n}\n{\"b\":[1]}".into(),
            "{\n\t\"a\": \"é\\n\"\n}\n---\n{\"b\":[1]}".into(),
        ];
        for form in forms {
            assert_eq!(values(&form), [json!({"a": "é\n"}), json!({"b": [1]})], "{}", String::from_utf8_lossy(&form));
        }
    }

    #[test]
    fn a_document_knows_its_line() {
        let sources = |text: &str| Vec::from_iter(parse("f", text.as_bytes()).unwrap().into_iter().map(|d| d.source));
        assert_eq!(sources("a: 1\n---\n\nb: 2"), ["f:1", "f:4"]);
        assert_eq!(sources("\n{\n}\n\n{}\n{}"), ["f:2", "f:5", "f:6"]);
    }

    #[test]
    fn a_mistake_is_placed_and_never_quoted() {
        for password in ["*hunter2", "!hunter2", "\"hunter2", "hunter2: x", "[hunter2", "!!int hunter2", "@hunter2"] {
            let error = error(format!("user: ada\npassword: {password}\n"));
            assert!(error.starts_with("f:") && !error.contains("hunter2"), "{error}");
        }
        assert_eq!(error("password: 1e999"), "f:1:11: a value that reads as an infinite number must be in quotes");
        assert_eq!(error("a: 1\na: 2"), "f:2:1: duplicate mapping key: a");
        assert_eq!(error(b"a: 1\nb: caf\xe9"), "f:2: not UTF-8 text; save the file as UTF-8");
        assert!(error("[".repeat(31) + &"]".repeat(31)).contains("more than 30 levels"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_or_refused_by_name(text in "[-{}\\[\\]:,\"a1é&*!# \\t\\r\\n\u{fffd}\0]{0,24}") {
            if let Err(error) = parse("f", text.as_bytes()) {
                prop_assert!(error.to_string().starts_with("f:"));
            }
        }

        #[test]
        fn json_objects_come_back_as_written(objects in prop::collection::vec(("[a-z]{1,3}", "\\PC{0,8}"), 1..4)) {
            let objects: Vec<Value> = objects.into_iter().map(|(key, text)| json!({key: text})).collect();
            prop_assert_eq!(values(objects.iter().map(|object| format!("{object:#}\n")).collect::<String>()), objects);
        }
    }
}
