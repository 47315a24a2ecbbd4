//! Languages as people name them.

use isolang::Language;

/// Names and codes for which the standard's tables and the models disagree, with the models' code.
const ALIASES: [(&str, &str); 12] = [
    ("mandarin", "zh"),
    ("cmn", "zh"),
    ("cantonese", "yue"),
    ("hawaiian", "haw"),
    ("greek", "el"),
    ("javanese", "jw"),
    ("jv", "jw"),
    ("nb", "no"),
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
    // As in "Brazilian Portuguese".
    let primary = primary.rsplit(' ').next().unwrap_or_default().to_owned();
    let is_named = |language: &Language| {
        let own_name = language.to_autonym().unwrap_or_default();
        language.to_639_3() == primary
            || [language.to_name(), own_name].map(str::to_lowercase).contains(&primary)
    };
    let alias = ALIASES.iter().find(|alias| alias.0 == primary).map(|alias| alias.1);
    let listed =
        || isolang::languages().filter(|known| known.to_639_1().is_some()).find(is_named)?.to_639_1();
    match primary.as_str() {
        "" | "auto" => None,
        _ => Some(alias.or_else(listed).unwrap_or(&primary).to_owned()),
    }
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
            ("Klingon", "klingon"),
        ] {
            names.split(',').for_each(|name| assert_eq!(code(name).as_deref(), Some(expected), "{name}"));
        }
        assert_eq!(code("Auto"), None);
        let scripts = ["zh", "zh-Hans-HK", "zh_TW", "en-HK"].map(chinese_script);
        assert_eq!(scripts, [None, Some(ChineseScript::Simplified), Some(ChineseScript::Traditional), None]);
    }
}
