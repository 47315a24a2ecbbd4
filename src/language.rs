//! Languages as people name them.

use isolang::Language;

/// Names and codes for which the standard's tables and the models disagree, with the models' code.
const ALIASES: [(&str, &str); 13] = [
    ("mandarin", "zh"),
    ("cmn", "zh"),
    ("cantonese", "yue"),
    ("hawaiian", "haw"),
    ("greek", "el"),
    ("javanese", "jw"),
    ("jv", "jw"),
    ("nb", "no"),
    ("nynorsk", "nn"),
    ("farsi", "fa"),
    ("filipino", "tl"),
    ("punjabi", "pa"),
    ("pashto", "ps"),
];

/// The characters that Chinese is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChineseScript {
    /// As in mainland China.
    Simplified,
    /// As in Taiwan.
    Traditional,
}

/// The code of a language, given by a code, a tag or a name. What is not known stays, to be refused by name.
pub fn code(name: &str) -> Option<String> {
    let primary = name.trim().split(['-', '_']).next().unwrap_or_default().to_lowercase();
    if ["", "auto"].contains(&primary.as_str()) {
        return None;
    }
    // A name may have several words, as "Brazilian Portuguese" has, but they must mean one language.
    let codes = Vec::from_iter(primary.split_whitespace().map(known_code));
    match codes.last() {
        Some(&Some(last)) if codes.iter().flatten().all(|&code| code == last) => Some(last.to_owned()),
        _ => Some(primary),
    }
}

fn known_code(word: &str) -> Option<&'static str> {
    let is_named = |language: &Language| {
        let own_name = language.to_autonym().unwrap_or_default();
        [language.to_639_1(), Some(language.to_639_3())].contains(&Some(word))
            || [language.to_name(), own_name].iter().any(|name| name.to_lowercase() == word)
    };
    let alias = ALIASES.iter().find(|alias| alias.0 == word).map(|alias| alias.1);
    alias.or_else(|| {
        isolang::languages().filter(|known| known.to_639_1().is_some()).find(is_named)?.to_639_1()
    })
}

/// The script that a tag such as `zh-Hant` or `zh-CN` asks for.
pub fn chinese_script(tag: &str) -> Option<ChineseScript> {
    code(tag).filter(|code| code == "zh" || code == "yue")?;
    tag.trim().to_lowercase().split(['-', '_', ' ']).find_map(|part| match part {
        "simplified" | "hans" | "cn" | "sg" => Some(ChineseScript::Simplified),
        "traditional" | "hant" | "tw" | "hk" | "mo" => Some(ChineseScript::Traditional),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tags_and_codes_are_understood() {
        for (names, expected) in [
            ("German,deutsch,DE,de-AT,de_DE.UTF-8,deu", "de"),
            ("English,en-US, en ", "en"),
            ("Simplified Chinese,Mandarin,zh-Hant-TW", "zh"),
            ("Cantonese,yue", "yue"),
            ("Français,french", "fr"),
            ("Swahili", "sw"),
            ("Norwegian,nb-NO", "no"),
            ("Nynorsk,nno", "nn"),
            ("Klingon", "klingon"),
            ("Mandarin Chinese", "zh"),
            ("German English", "german english"),
            ("de en", "de en"),
        ] {
            names.split(',').for_each(|name| assert_eq!(code(name).as_deref(), Some(expected), "{name}"));
        }
        assert_eq!(code("Auto"), None);
        let scripts = ["zh", "zh-Hans-HK", "zh_TW", "en-HK"].map(chinese_script);
        assert_eq!(scripts, [None, Some(ChineseScript::Simplified), Some(ChineseScript::Traditional), None]);
    }
}
