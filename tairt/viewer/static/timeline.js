// Plays an animation in real time, by advancing the view's time.

export function initializeTimeline(store) {
  const button = document.getElementById("play");
  let requestId = null;
  let previousMilliseconds;

  function advanceTime(milliseconds) {
    const { values, duration } = store.view;
    if (!("time" in values)) return setPlaying(false);
    const elapsedSeconds = (milliseconds - (previousMilliseconds ?? milliseconds)) / 1000;
    previousMilliseconds = milliseconds;
    store.update({ time: Number(((values.time + elapsedSeconds) % duration).toFixed(3)) });
    requestId = requestAnimationFrame(advanceTime);
  }

  function setPlaying(isPlaying) {
    cancelAnimationFrame(requestId);
    previousMilliseconds = null;
    requestId = isPlaying ? requestAnimationFrame(advanceTime) : null;
    button.ariaPressed = isPlaying;
  }

  button.addEventListener("click", () => setPlaying(requestId === null));
  for (const id of ["time", "download", "copy"]) {
    document.getElementById(id).addEventListener("pointerdown", () => setPlaying(false));
  }
  store.watchState(
    ({ duration }) => duration,
    ({ duration }) => (document.getElementById("time").max = duration),
  );
}
