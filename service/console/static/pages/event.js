export const eventPage = () => [];
