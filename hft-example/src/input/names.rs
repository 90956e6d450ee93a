//! What columns are called. The names are shared between vendors, so a file needn't be known to `vendors` to be read.

use super::zone;
use foldhash::HashMap;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Time,
    Date,
    /// These three are added to the time.
    Millis,
    Micros,
    Nanos,
    /// The zone or offset of a row's local time.
    Zone,
    Symbol,
    /// The share class, which goes after the symbol, as the next three do for a contract.
    Suffix,
    Expiry,
    Strike,
    /// Call or put.
    Right,
    Bid,
    Ask,
    /// The depth in the order book.
    Level,
    Price,
    Size,
    /// The volume traded so far.
    TotalVolume,
    /// Tells trades from quotes.
    Type,
    /// Marks the rows that are a trade as well as a quote.
    Action,
    /// Its bits say what has changed.
    Changes,
    Correction,
    Cancelled,
    Condition,
}

/// For each role, its names in lower case and with only letters and digits. A name wins over those after a later `>`,
/// and two between the same ones are ambiguous.
pub const NAMES: [(Role, &str, &str); 23] = [
    (
        Role::Time,
        "time",
        "time timestamp timeg > datetime timem gmttime utctime timeutc utc siptimestamp tsrecv transactiontime transacttime \
         > timel localtime participanttimestamp tsevent eventtime ts > localtimestamp > updatetime ratedatetime",
    ),
    (Role::Date, "date", "date dateg > datel tradedate > actionday > tradingday"),
    (Role::Millis, "millis", "millis millisecond milliseconds millisec msec msecs ms updatemillisec"),
    (Role::Micros, "micros", "micros microsecond microseconds microsec usec usecs"),
    (Role::Nanos, "nanos", "nanos nanosecond nanoseconds nanosec nsec timemnano"),
    (Role::Zone, "zone", "gmtoffset utcoffset > timezone tz"),
    (
        Role::Symbol,
        "symbol",
        "symbol ric > ticker symroot sym > instrument pair currencypair > instrumentid > underlyingsymbol root",
    ),
    (Role::Suffix, "suffix", "suffix symsuffix"),
    (Role::Expiry, "expiry", "expiry expiration expirationdate expirydate expiredate expdate exdate > maturity tenor"),
    (Role::Strike, "strike", "strike strikeprice"),
    (Role::Right, "right", "right optiontype optionright putcall callput cpflag cp"),
    (
        Role::Bid,
        "bid",
        "nbb nbbobid nbbobidprice nationalbestbid nationalbestbidprice > bestbid bestbidprice > bid bidprice \
         > bidpx bidpx00 bids0price pricebid bidprice1 bid1 ratebid > bb",
    ),
    (
        Role::Ask,
        "ask",
        "nbo nbboask nbbooffer nbboaskprice nationalbestask nationalbestoffer nationalbestofferprice \
         > bestask bestaskprice bestoffer bestofferprice bestofr > ask askprice \
         > offer offerprice ofr askpx askpx00 asks0price priceask askprice1 ask1 rateask > bo",
    ),
    (Role::Level, "level", "level booklevel pricelevel"),
    (Role::Price, "price", "price tradeprice > last lastprice > lasttradeprice lasttradedprice ltp > value"),
    (Role::Size, "size", "size tradesize tradevolume > qty quantity > lastsize lastqty volumereal > volume > amount"),
    (
        Role::TotalVolume,
        "total_volume",
        "totalvolume cumulativevolume cumvolume accvolume accumulatedvolume > dayvolume dailyvolume volumetraded cumvol",
    ),
    (Role::Type, "type", "type > ticktype"),
    (Role::Action, "action", "action"),
    (Role::Changes, "changes", ""),
    (Role::Correction, "correction", "correction tradecorrectionindicator correctionindicator trcorr > corr"),
    (Role::Cancelled, "cancelled", "cancelled canceled iscancelled iscanceled cancelflag busted"),
    (Role::Condition, "condition", "salecondition saleconditions tradecondition trscond > condition conditions cond"),
];

/// After `time` or `timestamp`, these name a finer time, or the part of a second that the time lacks.
const UNITS: [(&str, Role); 3] =
    [("ms msc msec millis", Role::Millis), ("us usec micros", Role::Micros), ("ns nsec nanos", Role::Nanos)];
/// Of names that are known only once a unit or a zone is taken off.
const LOWER_RANK: usize = 100;

pub fn has_word(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

pub fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// For a name such as `time_ms`, the role that it has if its values are only parts of a second.
pub fn unit_in(name: &str) -> Option<Role> {
    let name = plain(name);
    let unit = ["timestamp", "time", "ts"].iter().find_map(|start| name.strip_prefix(start))?;
    UNITS.iter().find_map(|&(words, role)| has_word(words, unit).then_some(role))
}

/// The role of a column of this name, and its rank among the others.
pub fn role_of(name: &str) -> Option<(Role, usize)> {
    static ROLES: LazyLock<HashMap<&str, (Role, usize)>> = LazyLock::new(|| {
        let ranks =
            NAMES.iter().flat_map(|&(role, _, names)| names.split('>').enumerate().map(move |rank| (role, rank)));
        let words =
            ranks.flat_map(|(role, (rank, words))| words.split_whitespace().map(move |word| (word, (role, rank))));
        // Backwards, so that the first of two with one name stays.
        Vec::from_iter(words).into_iter().rev().collect()
    });
    let look_up = |name: &str| ROLES.get(&*plain(name)).copied();
    let without_zone = || name.rsplit_once([' ', '_']).filter(|(_, last)| zone::is_abbreviation(last));
    let shortened = || name.split_once(['(', '[']).or_else(without_zone).and_then(|(start, _)| look_up(start));
    let with_unit = || unit_in(name).map(|_| (Role::Time, 0));
    look_up(name).or_else(|| shortened().or_else(with_unit).map(|(role, rank)| (role, rank + LOWER_RANK)))
}

pub fn word_for(role: Role) -> &'static str {
    NAMES[role as usize].1
}
