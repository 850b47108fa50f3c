//! Words for the hints that users paste into a shell.

use std::borrow::Cow;
use std::path::Path;

/// `word` as it would be typed into a shell.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    if is_plain(word) { word.into() } else { shlex::try_quote(word).unwrap_or(word.into()) }
}

/// `path` as it would be typed after one of our flags. Those expand `~` themselves, so it may be quoted or not.
pub fn shell_path(path: impl AsRef<Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    let is_plain_in_home = text
        .strip_prefix('~')
        .is_some_and(|rest| rest.is_empty() || (rest.starts_with('/') && is_plain(rest)));
    if is_plain_in_home { text.into() } else { shell_word(&text).into() }
}

fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:,=@+".contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_comes_back_from_a_shell_as_one_word_and_a_plain_one_is_not_quoted() {
        for path in ["/my files", "~/my files", "/it's", "/a;b", "/$(date)", "/*", "/a\"b"] {
            assert_ne!(shell_path(path), path);
            assert_eq!(shlex::split(&shell_path(path)).unwrap(), [path]);
        }
        assert_eq!(["/a/b.db", "~/notes", "~"].map(shell_path), ["/a/b.db", "~/notes", "~"]);
    }
}
