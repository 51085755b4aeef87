// The app understood a request and said no, as against a request that failed on the way.
export class Refusal extends Error {}
