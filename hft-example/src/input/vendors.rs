//! What is known of each vendor's files, beyond what `names` and the rows show. The first row that fits a file is taken.

use super::names::Role;

pub struct Vendor {
    pub name: &'static str,
    /// The names that give its files away, in lower case and with `_` for a space. One will do, unless `+` joins several.
    signs: &'static str,
    /// Its files that have no header, by the shape of a row: `n` is a number, `b` is true or false, `t` is a date and a
    /// time in digits with a space between, and `f` is the same with the fraction after another space.
    pub shapes: &'static [(&'static str, &'static str)],
    /// The columns whose names mean something else in other files.
    pub columns: &'static [(Role, &'static str)],
    /// Of its times that have no offset.
    pub zone: Option<&'static str>,
    /// What the summary adds to that.
    pub doubt: &'static str,
    /// Its counts since 1970 are on that zone's clock.
    pub has_local_counts: bool,
    /// See `nights`.
    pub has_nights: bool,
    /// Times are `HHMMSS` and a fraction, with nothing between.
    pub has_clock_digits: bool,
    /// Prices may be whole numbers of billionths.
    pub has_billionths: bool,
    /// A price beside a quote only repeats the last sale, unless an action says otherwise.
    pub repeats_last_sale: bool,
    pub conditions: Conditions,
}

/// How sale conditions mark a row that repeats an auction's price, and is no trade of its own.
#[derive(Clone, Copy)]
pub enum Conditions {
    /// Any of these characters.
    Characters(&'static str),
    /// Any of these codes, in a list.
    Codes(&'static str),
}

/// The US consolidated tape's official open, official close and corrected close.
const TAPE: Conditions = Conditions::Characters("QM9");
const NEW_YORK: Option<&str> = Some("America/New_York");

const UNKNOWN: Vendor = Vendor {
    name: "",
    signs: "",
    shapes: &[],
    columns: &[],
    zone: None,
    doubt: "",
    has_local_counts: false,
    has_nights: false,
    has_clock_digits: false,
    has_billionths: false,
    repeats_last_sale: false,
    // Many pass the tape's letters on. Numbers differ from vendor to vendor.
    conditions: Conditions::Codes("Q M"),
};

static VENDORS: [Vendor; 12] = [
    // Source: the files of KxSystems/taq, whose first quotes are at 03:59 and whose opening trades are at 09:30:00.
    Vendor {
        name: "NYSE Daily TAQ",
        signs: "source_of_quote source_of_trade trade_correction_indicator best_offer_price+national_bbo_ind",
        zone: NEW_YORK,
        has_clock_digits: true,
        conditions: TAPE,
        ..UNKNOWN
    },
    // Source: the README of GabboCg/nbbo, and taq.csv of dolphindb/Tutorials_EN, which is busiest from 9:30 on.
    Vendor {
        name: "WRDS TAQ",
        signs: "time_m sym_root ofr+bidsiz ofr+mode bb+bo g127 corr+cond",
        zone: NEW_YORK,
        conditions: TAPE,
        ..UNKNOWN
    },
    // Source: the trades of KxSystems/taq, where a `Q` repeats the price and the size of the opening trade.
    Vendor { name: "the consolidated tape", signs: "sale_condition tr_scond", conditions: TAPE, ..UNKNOWN },
    // Source: a flat file in polygon-io/issues 292. The codes are as its clients list them, and not from its own table.
    Vendor { name: "Polygon", signs: "sip_timestamp", conditions: Conditions::Codes("15 16 38"), ..UNKNOWN },
    // Source: databento.com/docs/schemas/mbp-1.
    Vendor { name: "Databento", signs: "rtype bid_px_00", has_billionths: true, repeats_last_sale: true, ..UNKNOWN },
    // Source: mql5.com/en/docs/series/copyticks, and the MQL5 book on `MqlTick`. Neither names the broker's zone.
    Vendor {
        name: "MetaTrader 5",
        signs: "<flags> time_msc",
        columns: &[(Role::Changes, "flags")],
        has_local_counts: true,
        ..UNKNOWN
    },
    // Source: ctp_gateway.py of vnpy/vnpy_ctp, and for each exchange's dates toymoban.com/news/detail-856224.html.
    Vendor {
        name: "CTP",
        signs: "updatemillisec",
        columns: &[(Role::TotalVolume, "volume"), (Role::Date, "tradingday")],
        zone: Some("Asia/Shanghai"),
        has_nights: true,
        ..UNKNOWN
    },
    // Source: DAT_ASCII_GRXEUR_M1_201803.csv of FutureSharks/financial-data. From 13 March the DAX opens at 03:00, which is
    // summer time in New York, though the vendor says that it keeps none. Users find Europe's dates in later files.
    Vendor {
        name: "HistData",
        shapes: &[("tnnn", "time,bid,ask,_")],
        zone: NEW_YORK,
        doubt: "; it isn't known for the weeks in which only America has summer time",
        ..UNKNOWN
    },
    // Source: NinjaTrader 8 Help Guide, Importing, which says that exports are always in UTC.
    Vendor {
        name: "NinjaTrader",
        shapes: &[("fnnnn", "time,price,bid,ask,size"), ("fnn", "time,price,size")],
        zone: Some("UTC"),
        ..UNKNOWN
    },
    // Source: the README of binance/binance-public-data. The shapes are of single and of aggregated trades.
    Vendor {
        name: "Binance spot",
        shapes: &[("nnnnnbb", "_,price,size,_,time,_,_"), ("nnnnnnbb", "_,price,size,_,_,time,_,_")],
        ..UNKNOWN
    },
    Vendor {
        name: "Binance futures",
        shapes: &[("nnnnnb", "_,price,size,_,time,_"), ("nnnnnnb", "_,price,size,_,_,time,_")],
        ..UNKNOWN
    },
    // Source: TradesAndQuotes.csv of IBMStreams/samples, whose own VWAP takes `Volume` for each trade's size.
    Vendor { name: "Reuters", signs: "#ric", columns: &[(Role::Size, "volume")], ..UNKNOWN },
];

/// `shape` is that of the first row, if the header isn't the file's own.
pub fn of(header: &[String], shape: Option<&str>) -> &'static Vendor {
    let bare = |name: &str| name.replace([' ', '_'], "").to_ascii_lowercase();
    let has = |sign: &str| header.iter().any(|name| bare(name) == bare(sign));
    let fits = |vendor: &&Vendor| {
        vendor.signs.split_whitespace().any(|signs| signs.split('+').all(has))
            || vendor.shapes.iter().any(|&(known, _)| Some(known) == shape)
    };
    VENDORS.iter().find(fits).unwrap_or(&UNKNOWN)
}

pub fn header_for(shape: &str) -> Option<&'static str> {
    VENDORS.iter().flat_map(|vendor| vendor.shapes).find_map(|&(known, header)| (known == shape).then_some(header))
}

impl Vendor {
    pub fn is_known(&self) -> bool {
        !self.name.is_empty()
    }
}
