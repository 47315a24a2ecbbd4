//! The little words that say where a phrase starts, and that should not end a line.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::phrasing::{Boundary, Token};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// An article or a possessive.
    Determiner,
    /// A preposition or a conjunction.
    Connector,
    /// A subject pronoun, an auxiliary or a negation.
    Auxiliary,
}

const KINDS: [Kind; 3] = [Kind::Determiner, Kind::Connector, Kind::Auxiliary];
/// The words of each kind, in English, German, French, Spanish, Italian, Portuguese, Dutch and Chinese.
const LANGUAGES: [[&str; 3]; 8] = [
    [
        "a an the my your his our their its every",
        "about above across after against along among around at before behind below beneath beside between beyond by \
        despite during except for from in inside into near of off on onto over since through throughout till to toward \
        towards under until upon with within without and or but nor so yet as if than that because although though \
        unless when where whether while which who whom whose",
        "i he she we they am is are was were be been has have had do does did will would shall should can could may \
        might must not no very this these those her some such",
    ],
    [
        "der die das den dem des ein eine einen einem einer eines mein meine meinen meinem sein seine seinen seinem \
        seiner ihre ihren ihrem ihrer unser unsere kein keine keinen",
        "am an ans auf aus bei beim bis durch für gegen hinter im in ins mit nach neben ohne seit über um unter vom von \
        vor während wegen zu zum zur zwischen und oder aber sondern denn dass weil wenn ob obwohl als wie damit",
        "ich du er wir man nicht sehr diese dieser dieses",
    ],
    [
        "le la les un une des du ce cet cette ces mon ma mes son sa ses notre votre leur leurs",
        "à au aux avec chez contre dans de depuis en entre par pour sans sous sur vers et ou mais donc car ni que qui si \
        quand comme parce",
        "je tu il elle on ils elles ne se est sont a ont très",
    ],
    [
        "el la los las un una unos unas mi mis su sus nuestro nuestra",
        "a al con contra de del desde en entre hacia hasta para por sin sobre y e o pero ni que si cuando como porque aunque",
        "no se me te lo le es ha han muy",
    ],
    [
        "il lo la i gli le un uno una",
        "a al alla ai con da dal dalla di del della dei delle fra in nel nella per su sul sulla tra e ed o ma che se \
        quando come perché",
        "non si mi è ha hanno molto",
    ],
    [
        "o a os as um uma uns umas meu minha seu sua",
        "à ao aos com de do da dos das em no na nos nas entre para pelo pela por sem sobre e ou mas que se quando como porque",
        "não é foi tem muito",
    ],
    [
        "de het een mijn zijn onze hun",
        "aan achter bij door in met naar om onder op over te tegen tot tussen uit van voor zonder en of maar want dat \
        omdat als toen terwijl",
        "ik hij we wij ze niet heel",
    ],
    [
        "这 這 那 每 几 幾 一 两 兩 三 四 五 六 七 八 九 十 第",
        "和 与 與 跟 及 以及 或 或者 在 从 從 把 被 对 對 向 给 給 为 為 为了 為了 关于 關於 但 但是 因为 因為 所以 如果 虽然 雖然 而且",
        "不 没 沒 很 最 会 會 要 能 将 將",
    ],
];
/// The language is told anew for each so many words.
const STRETCH: usize = 300;

/// A word's kind in each language.
type Kinds = [Option<Kind>; LANGUAGES.len()];

static WORDS: LazyLock<HashMap<&str, Kinds>> = LazyLock::new(|| {
    let mut words = HashMap::<_, Kinds>::new();
    for (language, lists) in LANGUAGES.iter().enumerate() {
        for (list, kind) in lists.iter().zip(KINDS) {
            list.split(' ').for_each(|word| words.entry(word).or_default()[language] = Some(kind));
        }
    }
    words
});

/// Refines the boundaries that have no punctuation. The words themselves tell their language: a transcript may
/// name none, or that of the speech which it translates.
pub fn mark_phrases(tokens: &mut [Token]) {
    let kinds_of = |token: &Token| {
        let word = token.text.trim_start_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        WORDS.get(word.as_str()).copied().unwrap_or_default()
    };
    let kinds = Vec::from_iter(tokens.iter().map(kinds_of));
    for first in (0..tokens.len()).step_by(STRETCH) {
        let end = tokens.len().min(first + STRETCH);
        let hits = |&language: &usize| {
            kinds[end.saturating_sub(STRETCH)..end].iter().filter(|own| own[language].is_some()).count()
        };
        let language = (0..LANGUAGES.len()).rev().max_by_key(hits).unwrap_or(0);
        for (i, token) in tokens.iter_mut().enumerate().take(end).skip(first) {
            let next = kinds.get(i + 1).and_then(|next| next[language]);
            token.boundary = match (token.boundary, kinds[i][language], next) {
                (punctuated @ (Boundary::Sentence | Boundary::Clause), ..) => punctuated,
                (_, Some(Kind::Determiner | Kind::Connector), _) => Boundary::Bound,
                (_, Some(Kind::Auxiliary), _) => Boundary::Close,
                (Boundary::Word, _, Some(Kind::Connector)) => Boundary::Phrase,
                (other, ..) => other,
            };
        }
    }
}
