// Uploads files in chunks. Each chunk waits for the server to acknowledge the previous one, so the progress is exact.
const CHUNK_BYTES = 4 * 2 ** 20;

export function render({ model, el }) {
  el.innerHTML = `
    <label class="zone"><input type="file" multiple><b></b><span class="hint">Drop them here, or click to choose</span></label>
    <div class="upload-status" hidden><p class="hint" role="status"></p><progress></progress><button>Cancel</button></div>
    <div class="notice warning" role="alert" hidden></div>`;
  const [zone, input, title, statusPanel, statusText, progressBar, cancelButton, errorNotice] = [
    ".zone", "input", "b", ".upload-status", "[role=status]", "progress", "button", ".notice",
  ].map((selector) => el.querySelector(selector));
  title.textContent = model.title;
  input.setAttribute("aria-label", model.title);

  let resolveReply = () => {};
  let isCancelled = false;
  model.on("msg:custom", (reply) => resolveReply(reply));
  const sendRequest = async (message) => {
    const reply = await new Promise((resolve) => {
      resolveReply = resolve;
      model.send_msg(message);
    });
    if (reply.error) throw new Error(reply.error);
  };

  async function uploadFiles(files) {
    if (!files.length || !statusPanel.hidden) return;
    const totalBytes = files.reduce((sum, file) => sum + file.size, 0);
    const formatMegabytes = (bytes) => (bytes / 1e6).toFixed(totalBytes < 1e7 ? 1 : 0);
    let sentBytes = 0;
    isCancelled = statusPanel.hidden = false;
    errorNotice.hidden = true;
    try {
      await sendRequest({ step: "start", total: totalBytes });
      for (const [index, file] of files.entries()) {
        for (let offset = 0; !isCancelled && (offset === 0 || offset < file.size); offset += CHUNK_BYTES) {
          statusText.textContent = `Uploading ${file.name}: ${formatMegabytes(sentBytes)} of ${formatMegabytes(totalBytes)} MB`;
          progressBar.value = sentBytes / (totalBytes || 1);
          const data = await file.slice(offset, offset + CHUNK_BYTES).arrayBuffer().catch(() => {
            throw new Error(`'${file.name}' cannot be read. If it is a directory, choose the files in it.`);
          });
          sentBytes += data.byteLength;
          await sendRequest({ step: "chunk", index, name: file.name, data });
        }
      }
      await sendRequest({ step: isCancelled ? "abort" : "finish" });
    } catch (error) {
      errorNotice.textContent = error.message;
      errorNotice.hidden = false;
      await sendRequest({ step: "abort" });
    }
    statusPanel.hidden = true;
    input.value = "";
  }

  input.onchange = () => uploadFiles([...input.files]);
  cancelButton.onclick = () => (isCancelled = true);
  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("drag-over");
  };
  zone.ondragleave = () => zone.classList.remove("drag-over");
  zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.remove("drag-over");
    uploadFiles([...event.dataTransfer.files]);
  };
}
