//! Credentials whose issuers give them a shape of their own.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::value::pattern;

/// The usual shape is a prefix and a tail. Tails are shared, which keeps the pattern small and quick to build, and have
/// no upper limit, because issuers lengthen them.
const PREFIXED: &[(&str, &str)] = &[
    (r"[sr]k_(?:live|test|prod)_ sm_[aps]at_ FLWSECK(?:_TEST)?-", r"[[:alnum:]]{10}[\w-]*"),
    (r"(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])", r"[A-Z0-9]{16}\b"),
    (r"LTAI", r"[[:alnum:]]{20}\b"),
    (r"API- NRAK-", r"[A-Z0-9]{26,27}\b"),
    (
        r"gl(?:pat|cbt|dt|ffct|ft|imt|agent|oas|ptt|rt|soat)- GR1348941 sq0(?:atp|csp)- GOCSPX- NRII- NRJS-
          sk-(?:ant|proj|svcacct|admin|or-v1)- xapp-\d-",
        r"[\w-]{20,}(?:\.[[:alnum:]]{2,})*",
    ),
    (r"(?:xoxe\.)?xox[abeoprs]-", r"(?:\d[[:alnum:]-]{9,}|[[:alnum:]-]{20,})"),
    (
        r"gh[pour]_ npm_ hf_ api_org_ sk- gsk_ xai- r8_ pplx- tvly-(?:dev-)? p8e- AKCp CLOJARS_ do[opr]_v1_ dp\.[a-z]{2}\.
          EZ[AT]K ico- s-s4t2(?:ud|af)- lin_api_ ntn_ pnu_ pul- rdme_ rubygems_ sntryu_ shippo_(?:live|test)_ sbp_ whsec_
          shp(?:at|ca|pa|ss)_ sq[apu]_ nfp_ AGE-SECRET-KEY-1",
        r"[[:alnum:]]{30,}",
    ),
    (r"dapi SK key-", r"[[:xdigit:]]{32}(?:-\d)?\b"),
    (r"PMAK- xkeysib- v1\.0- glsa_ sgp_(?:local_)?", r"[[:alnum:]]{16}[\w-]{24,}"),
    (
        r"github_pat_ AIza AQVN ATATT3 ATBB dckr_pat_ dnkey- duffel_(?:live|test)_ fio-u- fo1_ HRKU- pypi-AgE sha256~ tk-us-
          hv[bsr]\. ya29\. sb_secret_ lsv2_(?:pt|sk)_",
        r"[\w=-]{32,}",
    ),
    (r"ghs_ pscale_(?:tkn|oauth|pw)_ dt0c01\. tfp_", r"[\w.=-]{30,}"),
    (r"SG\. [ps]at\.", r"[\w-]{22}\.[\w-]{24,}(?:\.[[:alnum:]]{20})?"),
    (r"EAAA", r"[\w-]{60}\b"),
    (r"4b1d", r"[[:alnum:]]{38}\b"),
    // The last of these are the base64 of a JWT and of a private key's first line.
    (
        r"ops_eyJ ABSK bedrock-api-key- cmVmd EAA[MC][[:alnum:]]{40} eyJrIjoi glc_ fm[12][ar]?_ sntrys_ ZXlK(?:aGJHY2lPaU|MGVYQWlPaU)
          LS0tLS1CRUdJTiB(?:QUklW|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)",
        r"[[:alnum:]+/]{32}[\w+/=]*",
    ),
];

/// These start a word too.
const OTHERS: &[&str] = &[
    r"[[:alnum:]]{6}_[[:alnum:]]{29}_mmk",    // MaxMind
    r"A3-[A-Z0-9]{6}-[A-Z0-9-]{29,30}",       // 1Password
    r"pat[[:alnum:]]{14}\.[0-9a-f]{32,}",     // Airtable
    r"[\w~.]{3}\dQ~[\w~.-]{31,}",             // Microsoft Entra
    r"[[:alnum:]]{14}\.atlasv1\.[\w=-]{32,}", // Terraform
    r"(?:bot)?\d{8,10}:AA[\w-]{33}",          // Telegram
    r"\d{15,16}(?:\||%7C)[\w-]{27,}",         // Facebook
    r"[0-9a-f]{32}-us\d\d?\b",                // Mailchimp
];

/// JWTs, and Authress's keys. Their parts have no limit, so in one pattern with the rest, a long word that starts like
/// one would be read again for each credential inside it.
const DOTTED: &str =
    r"eyJ[\w-]{10,}\.ey[\w-]{10,}\.[\w-]{10,}|(?:sc|ext|scauth|authress)_\w+\.\w+\.acc[_-][\w-]+\.[\w+/=-]{30,}";

/// Addresses whose last part is the secret.
const WEBHOOKS: &str = r"hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/webhookb2";

/// An escape such as `\n` or `%3D`, or a terminal's colour code, ends in a letter or a digit, yet a word starts after it.
const WORD_START: &str = r"(?:\b|_|\\[nrt]|(?:%|%25|\\x|\\u00)[[:xdigit:]]{2}|\[[0-9;]*m)";

static SHAPES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let prefixed = PREFIXED
        .iter()
        .map(|(prefixes, tail)| format!("(?:{}){tail}", prefixes.split_whitespace().collect::<Vec<_>>().join("|")));
    let shapes: Vec<_> = prefixed.chain(OTHERS.iter().map(|shape| shape.to_string())).collect();
    let most = format!(r"{WORD_START}({})|(?:{WEBHOOKS})/([\w/@+-]{{30,}})", shapes.join("|"));
    [pattern(&most), pattern(&format!("{WORD_START}({DOTTED})"))]
});

pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    let found = SHAPES.iter().flat_map(|shapes| shapes.captures_iter(text.as_bytes()));
    let found = found.filter_map(|groups| Some(groups.iter().flatten().last()?.range()));
    // The `n` of `\npm_…` is the escape's.
    found.filter(|secret| {
        !text[..secret.start].ends_with('\\') || !text[secret.start..].starts_with(['n', 'r', 't', 'b', 'f'])
    })
}
