//! The wildcards that policies and EC2's filters share.

/// Matches with the wildcards of policies and of EC2's filters, `*` and `?`.
pub fn is_like(text: &str, pattern: &str) -> bool {
    let fits = |start: usize, piece: &str| {
        let here = text.as_bytes().get(start..start + piece.len());
        here.is_some_and(|here| here.iter().zip(piece.bytes()).all(|(&byte, wanted)| wanted == b'?' || wanted == byte))
    };
    let Some((first, rest)) = pattern.split_once('*') else { return text.len() == pattern.len() && fits(0, pattern) };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    if !fits(0, first) {
        return false;
    }
    // Each piece between two stars takes the earliest place where it fits.
    let mut end = first.len();
    for piece in middle.split('*') {
        let Some(start) = (end..=text.len()).find(|&start| fits(start, piece)) else { return false };
        end = start + piece.len();
    }
    end + last.len() <= text.len() && fits(text.len() - last.len(), last)
}
