//! The one reader of files that people write: YAML or JSON, one document or many, as editors and
//! shells on any system save them. A file may hold a password, so no error quotes it.

use std::{fs::File, io::Read, path::Path, sync::Arc};

use anyhow::{Context, bail, ensure};
use encoding_rs::UTF_8;
use serde_json::Value;
use trowel_api::MAX_MESSAGE_BYTES;

use super::{lines, yaml};

#[derive(Clone)]
pub struct Document {
    /// The file and line where it begins. Empty if it is from no file.
    pub source: String,
    pub value: Value,
    /// The whole file.
    pub text: Arc<str>,
}

impl Document {
    /// The file and line of a field such as `spec.pools[0].name`. With no field, those of the document.
    pub fn locate(&self, field: &str) -> String {
        if !field.is_empty()
            && let Some((name, start)) = self.source.rsplit_once(':')
            && let Ok(start) = start.parse()
            && let Some(line) = lines::of_field(&self.text, start, field)
        {
            return format!("{name}:{line}");
        }
        self.source.clone()
    }
}

pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// `-` is standard input.
pub fn read(path: &Path) -> anyhow::Result<Vec<Document>> {
    let name = name_of(path);
    let mut bytes = Vec::new();
    let file: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(path).with_context(|| name.clone())?)
    };
    file.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes).with_context(|| name.clone())?;
    ensure!(bytes.len() <= MAX_MESSAGE_BYTES, "{name}: larger than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20);
    parse(&name, &bytes)
}

pub fn parse(name: &str, bytes: &[u8]) -> anyhow::Result<Vec<Document>> {
    // Follows a byte order mark, which is how PowerShell's UTF-16 announces itself.
    let (text, _, is_damaged) = UTF_8.decode(bytes);
    if is_damaged {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        bail!("{name}:{}: not UTF-8 text; save the file as UTF-8", line_at(&text, offset));
    }
    // As YAML first, which refuses a repeated key. Only JSON allows objects one after another.
    let documents = yaml::documents(name, &text).or_else(|error| json_stream(&text).ok_or(error))?;
    let documents = documents.into_iter().filter(|(_, value)| !value.is_null());
    let text = Arc::<str>::from(text);
    Ok(documents
        .map(|(line, value)| Document { source: format!("{name}:{line}"), value, text: text.clone() })
        .collect())
}

/// `None` unless the text is two or more JSON objects, as `jq` prints them.
fn json_stream(text: &str) -> Option<Vec<(u64, Value)>> {
    trowel_api::json::within_limits(text.as_bytes()).ok()?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut documents = Vec::new();
    let mut line = 1;
    // The lines have been counted up to this offset.
    let mut counted = 0;
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += line_at(&text[counted..], start - counted) - 1;
        counted = start;
        match stream.next() {
            Some(Ok(object @ Value::Object(_))) => documents.push((line, object)),
            None if documents.len() > 1 => return Some(documents),
            _ => return None,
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

    #[test]
    fn a_nul_is_refused_wherever_it_stands_and_cuts_nothing_off() {
        let text = "a: 1 # b\nc: 'd'\ne: |\n  f\ng: [\"h\"]\n";
        for offset in 0..=text.len() {
            let error = error(format!("{}\0{}", &text[..offset], &text[offset..]));
            assert!(error.starts_with("f:") && error.ends_with("save the file as UTF-8"), "{offset}: {error}");
        }
        let without_a_mark: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert!(error(without_a_mark).ends_with("not UTF-8 text; save the file as UTF-8"));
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
