//! What the vendors call things. This table is all that the reader knows of them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Time,
    Date,
    /// Nanoseconds to add to the time.
    Nanos,
    Symbol,
    /// The share class, which goes after the symbol.
    Suffix,
    Bid,
    Ask,
    Price,
    Size,
    /// Tells trades from quotes.
    Type,
    /// Marks the rows that are a trade as well as a quote.
    Action,
}

/// For each role, its names in lower case and with only letters and digits. The first is the one for `--columns`. A name
/// wins over those after a later `>`, and two between the same ones are ambiguous.
pub const NAMES: [(Role, &str); 11] = [
    (
        Role::Time,
        "time timestamp timeg > datetime timem gmttime utctime timeutc utc siptimestamp tsrecv transactiontime transacttime \
         > timel localtime participanttimestamp tsevent eventtime timemsc ts > localtimestamp",
    ),
    (Role::Date, "date dateg > datel tradedate"),
    (Role::Nanos, "nanos timemnano"),
    (Role::Symbol, "symbol ric > ticker symroot sym > instrument pair > instrumentid"),
    (Role::Suffix, "suffix symsuffix"),
    (Role::Bid, "bid bidprice > bestbid bestbidprice bidpx bidpx00 bids0price"),
    (Role::Ask, "ask askprice > offer offerprice ofr bestask bestaskprice bestoffer askpx askpx00 asks0price"),
    (Role::Price, "price tradeprice > last lastprice"),
    (Role::Size, "size tradesize tradevolume > qty quantity > volume > amount"),
    (Role::Type, "type"),
    (Role::Action, "action"),
];

/// Files that come with no header, by the shape of a row: `n` is a number, `b` is true or false, and `t` a date and a
/// time in digits with a space between.
pub const HEADERLESS: [(&str, &str); 4] = [
    // HistData
    ("tnnn", "time,bid,ask,_"),
    // Binance spot trades, single and aggregated
    ("nnnnnbb", "_,price,size,_,time,_,_"),
    ("nnnnnnbb", "_,price,size,_,_,time,_,_"),
    // Binance futures trades
    ("nnnnnb", "_,price,size,_,time,_"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Habit {
    /// NYSE: times are `HHMMSS` and a fraction, with nothing between.
    ClockDigits,
    /// Databento: prices may be whole numbers of billionths.
    Billionths,
    /// MetaTrader: a row has only what changed, and this column's bits say what that is.
    OnlyChanges,
}

/// The names, as they are written, that give a habit away.
pub const HABITS: [(&str, Habit); 5] = [
    ("Source_Of_Quote", Habit::ClockDigits),
    ("Source of Trade", Habit::ClockDigits),
    ("rtype", Habit::Billionths),
    ("bid_px_00", Habit::Billionths),
    ("<FLAGS>", Habit::OnlyChanges),
];

pub fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The role of a column of this name, and its rank among the others. As a last resort `Time (EET)` is read as `Time`.
pub fn role_of(name: &str) -> Option<(Role, usize)> {
    let look_up = |name: String| {
        let rank_in =
            |names: &str| names.split('>').position(|rank| rank.split_whitespace().any(|known| known == name));
        NAMES.iter().find_map(|&(role, names)| Some((role, rank_in(names)?)))
    };
    look_up(plain(name))
        .or_else(|| look_up(plain(name.split_once(['(', '['])?.0)).map(|(role, rank)| (role, rank + 100)))
}

pub fn word_for(role: Role) -> &'static str {
    NAMES[role as usize].1.split(' ').next().unwrap_or_default()
}
