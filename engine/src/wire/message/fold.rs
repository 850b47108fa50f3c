//! Names as a careless parser would match them.
//!
//! Go's `encoding/json` matches keys in any case, and folds `ſ` to `s` and the Kelvin sign to `k`.
//! Java and .NET also fold the dotless and dotted `i`. C ends a string at its first NUL.

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().take_while(|&character| character != '\0').map(|character| match character {
        'ſ' => 's',
        'ı' | 'İ' => 'i',
        _ if character.is_ascii() => character.to_ascii_lowercase(),
        _ => character.to_lowercase().next().unwrap_or(character),
    })
}

/// The one spelling that stands for all those a parser might confuse.
pub(crate) fn fold(name: &str) -> String {
    folded(name).collect()
}

/// Whether some parser would take `name` for `other`.
pub(crate) fn folds_to(name: &str, other: &str) -> bool {
    folded(name).eq(folded(other))
}
