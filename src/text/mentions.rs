//! The issues that a text refers to, read as GitHub reads them: nothing in code or in a comment counts.

use pulldown_cmark::{Event, Tag, TagEnd};
use regex::regex;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mention {
    /// `owner/name`, unless the text means its own repository.
    pub repo: Option<String>,
    pub number: u64,
    /// It follows a word such as "fixes".
    pub closes: bool,
}

/// `host` is where this GitHub's pages are. Links to any other host are passed over.
pub fn mentions(markdown: &str, host: &str) -> Vec<Mention> {
    let reference = regex!(
        r"(?ix-u)
        (?<closes> \b (?: close[sd]? | fix(?:e[sd])? | resolve[sd]? ) :? [\x20\t]+ )?
        (?: https?:// (?:www\.)? (?<host>[\w.:-]+) / (?<linked>[\w-]+/[\w.-]+) / (?:issues|pull) /
          | (?<named>[\w-]+/[\w.-]+) \#
          | \# | \bGH-
        ) (?<number>[1-9]\d{0,8}) \b
      | https?://[!-~]+"
    );
    let prose = prose(markdown);
    let mention = |found: regex::Captures| {
        let number = found.name("number")?.as_str().parse().ok()?;
        let before = prose[..found.get(0)?.start()].bytes().next_back();
        let continues_a_word = before.is_some_and(|byte| byte.is_ascii_alphanumeric() || b"_&/".contains(&byte));
        let elsewhere = found.name("host").is_some_and(|found| !found.as_str().eq_ignore_ascii_case(host));
        let repo = found.name("linked").or(found.name("named")).map(|repo| repo.as_str().to_owned());
        (!continues_a_word && !elsewhere).then(|| Mention { repo, number, closes: found.name("closes").is_some() })
    };
    reference.captures_iter(&prose).filter_map(mention).collect()
}

fn prose(markdown: &str) -> String {
    let (mut prose, mut hidden_depth) = (String::new(), 0);
    let Some(events) = super::markdown::parser(markdown) else { return markdown.into() };
    for event in events {
        match event {
            Event::Start(Tag::Link { dest_url, .. }) => {
                prose.push_str(&format!(" {dest_url} "));
                hidden_depth += 1;
            }
            Event::Start(Tag::CodeBlock(_) | Tag::Image { .. }) => hidden_depth += 1,
            Event::End(TagEnd::Link | TagEnd::CodeBlock | TagEnd::Image) => hidden_depth -= 1,
            Event::Text(text) if hidden_depth == 0 => prose.push_str(&text.replace('<', " ")),
            Event::Html(html) | Event::InlineHtml(html) => prose.push_str(&html),
            Event::Start(Tag::Emphasis | Tag::Strong) | Event::End(TagEnd::Emphasis | TagEnd::Strong) => {
                prose.push(' ')
            }
            _ => prose.push('\n'),
        }
    }
    // Markup whose content is no reference. Of a link only the address counts: its text is often another project's `#12`.
    // What is never closed runs to the end, as in a browser, which also keeps the search linear.
    let hidden_html = regex!(
        r#"(?is)<!--.*?(?:-->|\z)|<code\b.*?(?:</code>|\z)|<pre\b.*?(?:</pre>|\z)|<a\s[^<>]*?href=["']([^"'<>]*).*?(?:</a>|\z)|<[^<>\s][^<>]*>"#
    );
    hidden_html.replace_all(&prose, " $1 ").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(markdown: &str) -> Vec<String> {
        let show = |Mention { repo, number, closes }| {
            format!("{}{}#{number}", if closes { "closes " } else { "" }, repo.unwrap_or_default())
        };
        mentions(markdown, "github.com").into_iter().map(show).collect()
    }

    #[test]
    fn every_usual_spelling_is_found() {
        assert_eq!(found("See #1, (#2) and GH-3.\r\n#4 too; 修复#5"), ["#1", "#2", "#3", "#4", "#5"]);
        assert_eq!(found("acme/my_shop.js#12"), ["acme/my_shop.js#12"]);
        assert_eq!(found("https://github.com/a/b/issues/7#issuecomment-99"), ["a/b#7"]);
        assert_eq!(
            found("[it](https://github.com/a/b/pull/8/files) <https://GitHub.com/a/b/issues/9>"),
            ["a/b#8", "a/b#9"]
        );
    }

    #[test]
    fn a_closing_word_marks_only_the_next_reference() {
        assert_eq!(found("Fixes #1, #2. **Resolves:** a/b#3"), ["closes #1", "#2", "closes a/b#3"]);
        assert_eq!(found("closed https://github.com/a/b/issues/4, prefixes #5"), ["closes a/b#4", "#5"]);
    }

    #[test]
    fn code_and_comments_hold_no_references() {
        let markdown =
            "`#1`\n\n```\n#2\n```\n\n    #3\n\n<!-- Fixes #4\n\n#5 -->\n\n<code>#6</code> <pre>\n#7</pre> a < b #8 > c";
        assert_eq!(found(markdown), ["#8"]);
        assert_eq!(found("#1 <code> #2"), ["#1"]);
    }

    #[test]
    fn lookalikes_are_passed_over() {
        let lookalikes = [
            "C#7 #12abc #0 #012 #12345678901",
            "https://example.test/a/b/issues/1 https://example.test/page/#2 https://example.test/a/b#3",
            "[#4](https://example.test/4) src/a/b.rs#5",
            "<ul><li><a href=\"https://redirect.github.com/a/b/issues/6\">#6</a> &#8203; <i style=\"color: #333\"></li></ul>",
        ];
        for text in lookalikes {
            assert_eq!(found(text), [""; 0], "{text}");
        }
    }
}
