//! Reading where the next page of a listing starts.

use serde_json::Value;

/// The query parameters that select the next page, or `None` after the last.
///
/// Only these are taken from the service's link. Its host may be one that the catalog did not name, its path may be
/// relative, and it may have lost our filters.
pub(crate) fn next_cursor(page: &Value) -> Option<Vec<(String, String)>> {
    let (_, query) = next_link(page)?.split_once('?')?;
    let pairs = url::form_urlencoded::parse(query.as_bytes()).into_owned();
    Some(pairs.filter(|(key, _)| matches!(key.as_str(), "marker" | "offset" | "limit")).collect())
}

fn next_link(page: &Value) -> Option<&str> {
    page["next"].as_str().or(page["links"]["next"].as_str()).or_else(|| {
        let lists = page.as_object()?.iter().filter(|(key, _)| key.ends_with("_links"));
        lists.filter_map(|(_, links)| links.as_array()).flatten().find(|link| link["rel"] == "next")?["href"].as_str()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn takes_only_the_cursor_from_each_kind_of_link() {
        let elsewhere = "http://elsewhere.invalid/v2.0/ports?name=x&marker=a%2Fb";
        for page in [
            json!({"images": [], "first": "/v2/images", "next": "/v2/images?marker=a%2Fb"}),
            json!({"ports_links": [{"rel": "previous", "href": "/?marker=z"}, {"rel": "next", "href": elsewhere}]}),
            json!({"links": {"next": elsewhere}}),
        ] {
            assert_eq!(next_cursor(&page), Some(vec![("marker".into(), "a/b".into())]), "{page}");
        }
    }

    #[test]
    fn the_last_page_has_no_cursor() {
        for page in [
            json!({"images": [], "first": "/v2/images"}),
            json!({"ports_links": [{"rel": "previous", "href": "/?marker=z"}]}),
            json!({"links": {"next": null}}),
        ] {
            assert_eq!(next_cursor(&page), None, "{page}");
        }
    }
}
