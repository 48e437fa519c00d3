//! Image data.

use reqwest::{Body, Method};

use crate::{Cloud, Error, Service, transport::secret_header};

impl Cloud {
    /// Uploads the data of a `queued` image.
    ///
    /// Bytes in memory are subject to the usual timeout and are sent again if that is certainly safe. A stream has no
    /// timeout and is sent once. After a failure the image's status tells whether the data arrived.
    pub async fn upload_image(&self, id: &str, data: Body) -> Result<(), Error> {
        const CONTENT_TYPE: &str = "application/octet-stream";
        let path = ["images", id, "file"];
        if let Some(bytes) = data.as_bytes() {
            let call = self.call(Service::Image, Method::PUT, &path).header("content-type", CONTENT_TYPE);
            return call.bytes(bytes.to_vec()).unrepeatable().done().await;
        }
        let request = self.transport().untimed_request(Method::PUT, self.url(Service::Image, &path)?);
        let request = request.header("x-auth-token", secret_header(&self.token(None).await?)?);
        self.transport().send(Service::Image, request.header("content-type", CONTENT_TYPE).body(data)).await.map(drop)
    }
}
