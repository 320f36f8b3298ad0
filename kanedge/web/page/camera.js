// A camera as { next, close }, where `next` gives its newest frame as a JPEG.
import { ask } from "./link.js";

export const serverCamera = () => ({
  next: async () => (await ask("GET /api/camera")).blob(),
  close() {},
});

export async function browserCamera() {
  if (!navigator.mediaDevices) {
    throw new Error("this browser lends its camera only over https. Start the studio with --tls-cert, or with --camera");
  }
  const wanted = { video: { facingMode: "environment", width: { ideal: 1280 } } };
  const stream = await navigator.mediaDevices.getUserMedia(wanted).catch((error) => {
    throw new Error(`the camera cannot be opened: ${error.message}`);
  });
  const video = Object.assign(document.createElement("video"), { srcObject: stream, muted: true, playsInline: true });
  const canvas = document.createElement("canvas");
  await video.play();
  return {
    async next() {
      await new Promise(requestAnimationFrame);
      if (!stream.active) throw new Error("the camera stopped");
      Object.assign(canvas, { width: video.videoWidth, height: video.videoHeight });
      canvas.getContext("2d").drawImage(video, 0, 0);
      return new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.95));
    },
    close: () => stream.getTracks().forEach((track) => track.stop()),
  };
}
