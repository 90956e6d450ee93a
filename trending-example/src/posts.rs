use regex::Regex;
use std::fmt::Write;
use std::time::Duration;

pub struct Post {
    /// Since 1970.
    pub time: Duration,
    pub text: String,
}

#[derive(Clone)]
pub struct Hashtags(Regex);

impl Hashtags {
    pub fn new() -> Self {
        Self(Regex::new(r"#\w+").expect("it is a pattern"))
    }

    /// In lower case, without the `#`, once for each use.
    pub fn of(&self, text: &str) -> Vec<String> {
        self.0.find_iter(text).map(|found| found.as_str()[1..].to_lowercase()).collect()
    }
}

/// A text that was cut short ends in an ellipsis, and a hashtag just before that may be only a stump. A link after the
/// ellipsis is common in whole posts too, so there the post must say that it `is_cut`.
pub fn without_stump(text: &str, is_cut: bool) -> String {
    let text = text.trim_end();
    let before_link = text.rsplit_once(' ').filter(|(_, last)| is_cut && last.starts_with("http"));
    let start = before_link.map_or(text, |(start, _)| start);
    let start = start.strip_suffix('…').or_else(|| start.strip_suffix("...").filter(|_| is_cut));
    let stump = start.and_then(|start| start.rsplit_once('#'));
    stump
        .filter(|(_, tag)| tag.chars().all(|c| c == '_' || c.is_alphanumeric()))
        .map_or(text, |(whole, _)| whole)
        .to_owned()
}

/// Endless, and the same in every run. A few hashtags are common and many are rare, and the common ones change.
pub fn made_up() -> impl Iterator<Item = Post> {
    const START: Duration = Duration::from_secs(1_767_623_400);
    const WORDS: [&str; 8] = ["what", "a night", "can't believe", "this", "so good", "again", "très bien", "watching"];
    let mut random = fastrand::Rng::with_seed(1);
    (0..).map(move |nth: u64| {
        let mut text = String::with_capacity(160);
        for _ in 0..random.u32(4..20) {
            let _ = match random.u32(..8) {
                0 => write!(text, "#Topic{} ", nth / 100_000 + 5000f64.powf(random.f64()) as u64),
                _ => write!(text, "{} ", WORDS[random.u32(..8) as usize]),
            };
        }
        Post { time: START + Duration::from_micros(100 * nth), text }
    })
}
